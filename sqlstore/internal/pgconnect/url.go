package pgconnect

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgservicefile"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const urlForm = "postgres://USER:PASSWORD@HOST:PORT/DATABASE"

// errMalformed quotes nothing, because any part of a malformed URL could be the password.
var errMalformed = errors.New("the database URL does not have the form " + urlForm + "?NAME=VALUE&...; " +
	"in a password or a value, write @ / ? # & = % and a space as %40 %2F %3F %23 %26 %3D %25 and %20")

// databaseURL is a URL that pgx will parse. It is split here only to learn what pgx does not tell: which parameters were given.
type databaseURL struct {
	// base is all that comes before the question mark.
	base, query string
	namesHost   bool
	// parameters are those of the query, and service those of the service that it or the environment names.
	parameters, service map[string]string
}

// splitURL cuts where libpq does. It refuses a URL in which a password seems to have spilled into a part that errors show.
func splitURL(text string) (*databaseURL, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return nil, errors.New("the database URL must have the form " + urlForm)
	}
	var userInfo string
	if end := strings.IndexAny(rest, "@/"); end >= 0 && rest[end] == '@' {
		userInfo, rest = rest[:end+1], rest[end+1:]
	}
	place, query, _ := strings.Cut(rest, "?")
	hosts, database, _ := strings.Cut(place, "/")
	user, _, _ := strings.Cut(userInfo, ":")
	if strings.ContainsAny(hosts, "@=&") || strings.Contains(database, "=") ||
		strings.Contains(database, "@") && strings.Contains(userInfo+hosts, ":") ||
		strings.Contains(strings.ToUpper(user), "%3A") || regexp.MustCompile(`[?&](ssl)?password=`).MatchString(userInfo) {
		return nil, errMalformed
	}
	u := &databaseURL{
		base: scheme + "://" + userInfo + place, query: strings.TrimSuffix(query, "&"),
		namesHost: hosts != "" && hosts[0] != ':', parameters: map[string]string{},
	}
	if err := u.readQuery(); err != nil {
		return nil, err
	}
	u.readService()
	return u, nil
}

func (u *databaseURL) readQuery() error {
	if u.query == "" {
		return nil
	}
	isAfterPassword := false
	for pair := range strings.SplitSeq(u.query, "&") {
		escapedName, escapedValue, hasValue := strings.Cut(pair, "=")
		name, nameErr := url.PathUnescape(strings.Trim(escapedName, " "))
		value, valueErr := url.PathUnescape(strings.Trim(escapedValue, " "))
		// PostgreSQL would repeat an unknown name in its refusal.
		switch isUsual := isLibpqParameter(name) || name == "search_path"; {
		case !hasValue || nameErr != nil || valueErr != nil || !isUsual && strings.Contains(pair, "@"):
			return errMalformed
		case !isUsual && isAfterPassword:
			return errors.New("the database URL has an unusual setting after its password: " +
				"put the password last, and write any & or = in it as %26 or %3D")
		case name == "ssl" && value == "true":
			name, value = "sslmode", "require"
		}
		u.parameters[name] = value
		isAfterPassword = isAfterPassword || name == "password" || name == "sslpassword"
	}
	return nil
}

// readService leaves it to pgx to report a file or a service that is missing.
func (u *databaseURL) readService() {
	name := u.setting("service", "PGSERVICE")
	if name == "" {
		return
	}
	home, _ := os.UserHomeDir()
	file, err := pgservicefile.ReadServicefile(cmp.Or(u.setting("servicefile", "PGSERVICEFILE"), filepath.Join(home, ".pg_service.conf")))
	if err != nil {
		return
	}
	if service, err := file.GetService(name); err == nil {
		u.service = service.Settings
	}
}

// setting looks in libpq's order: the URL, the service, and then the environment variable, if the parameter has one.
func (u *databaseURL) setting(name, variable string) string {
	for _, source := range []map[string]string{u.parameters, u.service} {
		if value, isGiven := source[name]; isGiven {
			return value
		}
	}
	return os.Getenv(variable)
}

// parseWith has pgx parse the URL with more parameters, which override any other source.
func (u *databaseURL) parseWith(overrides url.Values) (*pgx.ConnConfig, error) {
	query := strings.TrimPrefix(u.query+"&"+strings.ReplaceAll(overrides.Encode(), "+", "%20"), "&")
	config, err := pgx.ParseConfig(u.base + "?" + query)
	failure, isExplained := errors.AsType[*pgconn.ParseConfigError](err)
	if !isExplained {
		return config, err
	}
	failure.ConnString = "the database URL"
	message := strings.ReplaceAll(failure.Error(), "`", "")
	if strings.Contains(message, "failed to parse as URL") || strings.Contains(message, "invalid port") {
		return nil, errMalformed
	}
	return nil, errors.New(message)
}

// isLibpqParameter knows those of PostgreSQL 18. Any other is a setting for the session.
func isLibpqParameter(name string) bool {
	const knownToPgx = `host port dbname user password passfile require_auth channel_binding connect_timeout options application_name
		ssl sslmode sslnegotiation sslcert sslkey sslpassword sslcertmode sslrootcert sslsni min_protocol_version max_protocol_version
		krbsrvname service servicefile target_session_attrs`
	return slices.Contains(strings.Fields(knownToPgx+" "+unknownToPgx), name)
}
