package pgconnect

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noSetUp(context.Context, *pgx.Conn) error { return nil }

func writeFile(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// isolate keeps out the settings of whoever runs the test.
func isolate(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") {
			t.Setenv(name, "")
			check(t, os.Unsetenv(name))
		}
	}
}

// protection names the weakest way in which a host may be reached.
func protection(h *host) string {
	switch config := h.config; {
	case config.TLSConfig == nil || len(config.Fallbacks) > 0:
		return "plain"
	case config.TLSConfig.InsecureSkipVerify:
		return "encrypted"
	default:
		return "verified:" + config.TLSConfig.ServerName
	}
}

// No host in this test is dialled.
func TestOnlyLocalHostsGoUnverifiedByDefault(t *testing.T) {
	services := "PGSERVICEFILE=" + writeFile(t, "services", `
[silent]
host=db.example
[lax]
host=db.example
sslmode=require
[addressed]
host=localhost
hostaddr=192.0.2.1
`)
	for _, c := range []struct{ url, variables, want string }{
		{"db.example/db", "", "verified:db.example"},
		{"db.example/db?sslmode=", "", "verified:db.example"},
		{"db.example/db?application_name=sslmode%3Ddisable", "", "verified:db.example"},
		{"u:sslmode=disable@db.example/db", "", "verified:db.example"},
		{"db.example/db?sslnegotiation=direct", "", "verified:db.example"},
		{"db.example/db?requiressl=0", "", "verified:db.example"},
		{"localhost.example,127.0.0.1.example/db", "", "verified:localhost.example verified:127.0.0.1.example"},
		{"192.0.2.1,[2001:db8::1]:5433/db", "", "verified:192.0.2.1 verified:2001:db8::1"},
		{"LocalHost,127.3.2.1,[::1],[::ffff:127.0.0.1],%2Frun,%40abstract/db", "", "plain plain plain plain plain plain"},
		{"/db", "", "plain"},
		{"localhost:1,db.example:2,%2Frun/db", "", "plain verified:db.example plain"},
		{"localhost/db?host=db.example", "", "verified:db.example"},
		{"/db", "PGHOST=db.example", "verified:db.example"},

		{"localhost/db?hostaddr=192.0.2.1", "", "verified:localhost"},
		{"localhost/db", "PGHOSTADDR=192.0.2.1", "verified:localhost"},
		{"%2Frun/db?hostaddr=192.0.2.1", "", "verified:192.0.2.1"},
		{"/db?hostaddr=192.0.2.1,127.0.0.1&port=1,2", "", "verified:192.0.2.1 plain"},
		{"db.example,db.example,localhost/db?hostaddr=127.0.0.1,192.0.2.1,", "", "plain verified:db.example plain"},

		{"db.example/db?sslmode=disable", "", "plain"},
		{"db.example/db?ssl%6Dode=prefer", "", "plain"},
		{"db.example/db?ssl=true", "", "encrypted"},
		{"db.example/db?requiressl=1", "", "encrypted"},
		{"db.example/db", "PGSSLMODE=require", "encrypted"},
		{"db.example/db", "PGSSLMODE=", "verified:db.example"},
		{"localhost/db?sslmode=verify-full", "PGSSLMODE=disable", "verified:localhost"},
		{"/db?service=silent", services, "verified:db.example"},
		{"/db?service=addressed", services, "verified:localhost"},
		{"/db", services + " PGSERVICE=lax PGSSLMODE=disable", "encrypted"},
		{"/db?service=lax&sslmode=verify-full", services, "verified:db.example"},
	} {
		t.Run(c.url, func(t *testing.T) {
			isolate(t)
			for variable := range strings.FieldsSeq(c.variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			var got []string
			for _, h := range must(NewConnector("postgres://"+c.url, noSetUp)).hosts {
				got = append(got, protection(h))
			}
			if strings.Join(got, " ") != c.want {
				t.Errorf("with %q: got %q, want %q", c.variables, got, c.want)
			}
		})
	}
}

func TestLocalhostLeadsOnlyToLoopback(t *testing.T) {
	answering := func(addresses ...string) ([]string, error) {
		return onlyLoopback(func(context.Context, string) ([]string, error) { return addresses, nil })(t.Context(), "localhost")
	}
	if got := must(answering("192.0.2.1", "::1")); !slices.Equal(got, []string{"::1"}) {
		t.Errorf("got %q", got)
	}
	if got, err := answering("192.0.2.1"); err == nil {
		t.Errorf("got %q", got)
	}
}

func TestEachHostHasItsOwnLineOfThePasswordFile(t *testing.T) {
	isolate(t)
	file := writeFile(t, "passwords", "one:*:*:*:first\ntwo:5433:*:*:second\n")
	c := must(NewConnector("postgres://u@one,two:5433,[::1],%2Frun/db?passfile="+file, noSetUp))
	if first, second := c.hosts[0].config.Password, c.hosts[1].config.Password; first != "first" || second != "second" {
		t.Errorf("got %q and %q", first, second)
	}
	if want := "postgres://u@one:5432,two:5433,[::1]:5432,%2Frun:5432/db"; c.String() != want {
		t.Errorf("the name is %s, want %s", c, want)
	}
}

func TestAParameterThatCannotBeHonouredIsRefusedByName(t *testing.T) {
	isolate(t)
	for _, parameter := range []string{
		"hostaddr=db.example", "hostaddr=127.0.0.1,127.0.0.2", "keepalives=yes", "keepalives_idle=1s", "tcp_user_timeout=x",
		"ssl_min_protocol_version=1.2", "ssl_max_protocol_version=TLSv1.1", "gssencmode=require", "replication=database",
		"oauth_issuer=x", "service=absent",
	} {
		name, _, _ := strings.Cut(parameter, "=")
		if _, err := NewConnector("postgres://127.0.0.1/db?"+parameter, noSetUp); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", parameter, err)
		}
	}
}
