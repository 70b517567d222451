package postgres_test

import (
	"strings"
	"testing"

	. "github.com/coracle/coracle/sqlstore" //nolint:revive // to keep the tests short
)

func TestABadURLIsExplainedWithoutItsPassword(t *testing.T) {
	for address, says := range map[string]string{
		"mysql://u:hunter2@127.0.0.1:1/db":                                   "must have the form",
		"host=127.0.0.1 password=hunter2":                                    "must have the form",
		"postgres:/u:hunter2@127.0.0.1:1/db":                                 "must have the form",
		"postgres://u:hunter2":                                               "does not have the form",
		"postgres://u:hunter2@127.0.0.1:port/db":                             "does not have the form",
		"postgres://u:1/hunter2@127.0.0.1:1/db":                              "%2F",
		"postgres://u:x@hunter2@127.0.0.1:1/db":                              "%40",
		"postgres://u:1?hunter2@127.0.0.1:1/db":                              "refused",
		"postgres://u:1#hunter2@127.0.0.1:1/db":                              "refused",
		"postgres://u:x@127.0.0.1/hunter2@127.0.0.1:1/db":                    "%40",
		"postgres://127.0.0.1:1/?hunter2=x@127.0.0.1:1/db":                   "%3F",
		"postgres://127.0.0.1:1?password=x@hunter2":                          "%40",
		"postgres://u@[::1/db?password=hunter2":                              "does not have the form",
		"postgres://u@127.0.0.1:1/db?sslpassword=a&hunter2=b":                "%26",
		"postgres://u@127.0.0.1:1/db?password=hunter2&keepalives=1":          "refused",
		"postgres://u@127.0.0.1:1/db?oauth_client_secret=hunter2":            "not supported",
		"postgres://u@127.0.0.1:1/db&password=hunter2":                       "does not have the form",
		"postgres://u%3Ahunter2@127.0.0.1:1/db":                              "does not have the form",
		"postgres://u:%hunter2@127.0.0.1:1/db":                               "%25",
		"postgres://u:hunter2@127.0.0.1:1/db?sslmode=maybe":                  "sslmode",
		"postgres://u@127.0.0.1:1/db?password=hunter2%zz":                    "the database URL",
		"postgres://u@127.0.0.1:1/db?password=hunter2=x":                     "the database URL",
		"postgres://u@127.0.0.1:1/db?password=a&hunter2=b":                   "%26",
		"postgres://u@127.0.0.1:1/db?password=a&hunter2":                     "the database URL",
		"postgres://u@127.0.0.1:1/db?password=a&b=%hunter2":                  "%25",
		"postgres://u@127.0.0.1:1/db?password=a&hunter2=b=c":                 "%3D",
		"postgres://u@127.0.0.1:1/db?password=a hunter2":                     "%20",
		"postgres://u@127.0.0.1:1/db?password=a&b=c hunter2":                 "%26",
		"postgres://u@127.0.0.1:1/db?password=hunter2&options=-c%20a.b%3Dc&": "refused",
		"postgres://u@127.0.0.1:1/db?password=a&search_path=b":               "refused",
		"postgres://u@127.0.0.1:1/db?work_mem=1MB&password=a":                "refused",
		"postgres://u:hunter2@127.0.0.1:1/db":                                "postgres://u@127.0.0.1:1/db",
		" postgresql://u@127.0.0.1:1/db?password=hunter2\r\n":                "refused",
		"postgres://u:hunter2@127.0.0.1:1,127.0.0.1:2/db":                    "refused",
		"postgres://u:hunter2@127.0.0.1:1/db?sslrootcert=/no/ca":             "/no/ca",
	} {
		_, err := Open(t.Context(), Options{URL: address})
		if err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", address, err, says)
		}
	}
}
