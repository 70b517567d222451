package postgres

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"
)

// Variable has the URL of a database that tests use in place of SQLite, if it is set.
const Variable = "CORACLE_TEST_POSTGRES"

// ForTest returns the URL of a new, empty schema in that database, or "" if there is none.
func ForTest(t testing.TB) string {
	t.Helper()
	url := os.Getenv(Variable)
	if url == "" {
		return ""
	}
	schema, separator := "test_"+strings.ToLower(rand.Text()), "?"
	if err := Exec(url, `CREATE SCHEMA `+schema); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := Exec(url, `DROP SCHEMA `+schema+` CASCADE`); err != nil {
			t.Error(err)
		}
	})
	if strings.Contains(url, "?") {
		separator = "&"
	}
	return url + separator + "search_path=" + schema
}

// Needed is ForTest for a test that is of no use without PostgreSQL.
func Needed(t testing.TB) string {
	t.Helper()
	url := ForTest(t)
	if url == "" {
		t.Fatal("this test needs " + Variable + ": run it through `go run ./scripts/postgres/with`")
	}
	return url
}

// Own returns an instance for a test that stops or changes it.
func Own(t testing.TB, settings ...string) *Instance {
	t.Helper()
	return startForTest(t, (*Instance).create, settings)
}

func startForTest(t testing.TB, initData func(*Instance) error, settings []string) *Instance {
	t.Helper()
	instance, err := start(initData, settings)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := instance.Close(); err != nil {
			t.Error(err)
		}
	})
	return instance
}
