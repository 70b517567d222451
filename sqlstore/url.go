package sqlstore

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// parseURL quotes nothing of a malformed URL, in which any part could be the password.
func parseURL(address string) (*pgx.ConnConfig, error) {
	const form = "postgres://USER:PASSWORD@HOST:PORT/DATABASE"
	address = strings.TrimSpace(address)
	scheme, rest, _ := strings.Cut(address, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return nil, errors.New("the database URL must have the form " + form)
	}
	at := strings.LastIndex(rest, "@")
	_, query, _ := strings.Cut(rest, "?")
	parsed, err := url.Parse(address)
	if err != nil || at >= 0 && strings.ContainsAny(rest[:at], "@/?#") || strings.ContainsAny(parsed.Path, "=&") ||
		strings.Contains(parsed.User.Username(), ":") || !isWellFormed(query) {
		return nil, errors.New("the database URL does not have the form " + form + "?NAME=VALUE&...; in a password or a value, write @ / ? # & = % and a space as %40 %2F %3F %23 %26 %3D %25 and %20")
	}
	config, err := pgx.ParseConfig(address)
	if failure, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		failure.ConnString = "the database URL"
		return nil, errors.New(strings.ReplaceAll(failure.Error(), "`", ""))
	}
	if err == nil && mayHoldRestOfPassword(query, config.RuntimeParams) {
		return nil, errors.New("the database URL has an unusual setting after its password: put the password last, and write any & in it as %26")
	}
	return config, err
}

// isWellFormed spares pgx a query of which it would quote the bad part.
func isWellFormed(query string) bool {
	return regexp.MustCompile(`^([\w.]+=([^&=% ]|%[[:xdigit:]]{2})*(&|$))*$`).MatchString(query)
}

// mayHoldRestOfPassword looks for a setting that pgx passes on, and whose name PostgreSQL would repeat in its refusal.
func mayHoldRestOfPassword(query string, passedOn map[string]string) bool {
	_, after, _ := strings.Cut(query, "password=")
	return slices.ContainsFunc(strings.Split(after, "&")[1:], func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		_, isPassedOn := passedOn[name]
		return isPassedOn && !slices.Contains([]string{"search_path", "application_name", "options"}, name)
	})
}
