package e2e

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// dropRelayDefinition leaves a database as a power cut does between a definition's end and the discarding of its objects.
func dropRelayDefinition(t *testing.T, dataDir string) {
	t.Helper()
	ciphers := must(keyfile.Parse(must(os.ReadFile(filepath.Join(dataDir, "encryption.key")))))
	store := must(sqlstore.Open(t.Context(), sqlstore.Options{
		Path: filepath.Join(dataDir, "coracle.db"), Encryption: sqlstore.Encryption{Resources: []string{"secrets"}, Ciphers: ciphers},
	}))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = store.Run(ctx) }) // a failure shows in the commit
	record := must(store.Get(ctx, sqlstore.Key{Resource: "customresourcedefinitions.apiextensions.k8s.io", Name: "relays.fleet.example"}))
	must(store.Commit(ctx, sqlstore.Write{Operation: sqlstore.Delete, Record: record}))
	stop()
	running.Wait()
	check(t, store.Close())
}

func TestObjectsThatOutlivedTheirDefinitionHoldUpNobodyAndNeverComeBack(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := start(t, config)
	c.defineRelays(onlyV1)
	c.create(relays, relay("alone"))
	policies := []string{"Foreground", "Orphan", "Background"}
	for _, policy := range policies {
		name := strings.ToLower(policy)
		c.create(relays, relay(name, ownedBy(c.create(configMaps, named(name)))))
	}
	c.stop()
	dropRelayDefinition(t, config.DataDir)

	c = start(t, config)
	for _, policy := range policies {
		owner := configMaps + "/" + strings.ToLower(policy)
		c.remove(owner + "?propagationPolicy=" + policy)
		c.awaitCode(http.StatusNotFound, owner)
	}
	c.defineRelays(onlyV1)
	equal(t, "objects of the next definition", len(c.get(relays).Items), 0)
}
