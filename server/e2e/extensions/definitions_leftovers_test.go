package extensions

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// dropRelayDefinition leaves a database as a power cut does between the deletion of a definition and that of its objects.
func dropRelayDefinition(t *testing.T, dataDir string) {
	t.Helper()
	ciphers := e2e.Must(keyfile.Parse(e2e.Must(os.ReadFile(filepath.Join(dataDir, "encryption.key")))))
	store := e2e.Must(sqlstore.Open(t.Context(), sqlstore.Options{
		Path: filepath.Join(dataDir, "coracle.db"), Encryption: sqlstore.Encryption{Resources: []string{"secrets"}, Ciphers: ciphers},
	}))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = store.Run(ctx) }) // a failure shows in the commit
	record := e2e.Must(store.Get(ctx, sqlstore.Key{
		Resource: "customresourcedefinitions.apiextensions.k8s.io", Name: "relays.fleet.example",
	}))
	e2e.Must(store.Commit(ctx, sqlstore.Write{Operation: sqlstore.Delete, Record: record}))
	stop()
	running.Wait()
	e2e.Check(t, store.Close())
}

func TestObjectsThatOutlivedTheirDefinitionHoldUpNobodyAndNeverComeBack(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := e2e.Start(t, config)
	c.DefineRelays(e2e.OnlyV1)
	c.Create(e2e.Relays, e2e.Relay("alone"))
	policies := []string{"Foreground", "Orphan", "Background"}
	for _, policy := range policies {
		name := strings.ToLower(policy)
		c.Create(e2e.Relays, e2e.Relay(name, e2e.OwnedBy(c.Create(e2e.ConfigMaps, e2e.Named(name)))))
	}
	c.Stop()
	dropRelayDefinition(t, config.DataDir)

	c = e2e.Start(t, config)
	for _, policy := range policies {
		owner := e2e.ConfigMaps + "/" + strings.ToLower(policy)
		c.Delete(owner + "?propagationPolicy=" + policy)
		c.AwaitCode(http.StatusNotFound, owner)
	}
	c.DefineRelays(e2e.OnlyV1)
	e2e.Equal(t, "objects of the next definition", len(c.Get(e2e.Relays).Items), 0)
}
