package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/sqlstore"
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

func TestAStalledExportReleasesTheLock(t *testing.T) {
	dir := must(datadir.Lock(t.TempDir()))
	store := must(sqlstore.Open(t.Context(), sqlstore.Options{Path: dir.Path(datadir.Database)}))
	var running sync.WaitGroup
	running.Go(func() { _ = store.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		check(t, errors.Join(store.Close(), dir.Unlock()))
	})
	service := NewService(dir, store, slog.Default())
	for range 16 {
		noise := make([]byte, 1<<20) // in all, more than the sockets hold
		must(rand.Read(noise))
		record := sqlstore.Record{Key: sqlstore.Key{Resource: "things", Name: rand.Text()}, Body: fmt.Appendf(nil, `"%x"`, noise)}
		must(store.Commit(t.Context(), sqlstore.Write{Operation: sqlstore.Create, Record: record}))
	}
	web := httptest.NewServer(service.Routes(50 * time.Millisecond)[exportRoute])
	defer web.Close()
	stalled, err := web.Client().Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, web.URL, nil)))
	check(t, err)
	defer stalled.Body.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	check(t, service.exclusively(ctx, func() error { return nil }))
	if _, err := io.Copy(io.Discard, stalled.Body); err == nil {
		t.Error("the export ended as if it were whole")
	}
}
