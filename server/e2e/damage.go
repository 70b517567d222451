package e2e

import (
	"bytes"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/server"
)

// Damageable is a server whose database a test changes while it is stopped.
type Damageable struct {
	*Cluster
	ServerConfig server.Config
	Log          *Transcript
}

// StartDamageable starts a server on SQLite that may log. It marks the test as parallel.
func StartDamageable(t *testing.T, config server.Config) *Damageable {
	SQLiteOnly(t)
	t.Parallel()
	d := &Damageable{ServerConfig: config, Log: new(Transcript)}
	d.ServerConfig.DataDir, d.ServerConfig.Logger = t.TempDir(), slog.New(slog.NewTextHandler(d.Log, nil))
	d.Cluster = Start(t, d.ServerConfig)
	return d
}

// RestartWithDamage changes a letter in each text, wherever the database has it. The bodies stay valid JSON.
func (d *Damageable) RestartWithDamage(texts ...string) {
	d.T.Helper()
	d.Stop()
	path := filepath.Join(d.ServerConfig.DataDir, "coracle.db")
	content := Must(os.ReadFile(path))
	for _, text := range texts {
		Equal(d.T, "the database has "+text, bytes.Contains(content, []byte(text)), true)
		content = bytes.ReplaceAll(content, []byte(text), []byte(text[:len(text)-1]+"X"))
	}
	Check(d.T, os.WriteFile(path, content, 0o600))
	d.Cluster = Start(d.T, d.ServerConfig)
}

// ExpectDamaged checks that a GET fails because the object is damaged.
func (d *Damageable) ExpectDamaged(path string) {
	d.T.Helper()
	Equal(d.T, "the reason", d.Expect(http.StatusInternalServerError, http.MethodGet, path, "").Object().Reason, "StorageReadError")
}

// MarkedText is a text to store in an object that RestartWithDamage is to damage.
const MarkedText = "spoil-me"
