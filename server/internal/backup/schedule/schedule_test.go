package schedule

import (
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/coracle/coracle/server/internal/backup"
	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/reconcile"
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

// board is the part of a server that backups need.
type board struct {
	dir   *datadir.Dir
	store *sqlstore.Store
	t     *testing.T
	log   strings.Builder
	stop  func()
}

// boot takes no backups if options is nil.
func boot(t *testing.T, dataDir string, options *Options) *board {
	return bootWithClock(t, dataDir, options, time.Now)
}

func bootWithClock(t *testing.T, dataDir string, options *Options, now func() time.Time) *board {
	dir := must(datadir.Lock(dataDir))
	must(credentials.Load(dir))
	store := must(sqlstore.Open(t.Context(), sqlstore.Options{Path: dir.Path(datadir.Database)}))
	b := &board{t: t, dir: dir, store: store}
	rt := &reconcile.Runtime{Store: store, Logger: slog.New(slog.NewTextHandler(&b.log, nil)), Now: now, Metrics: prometheus.NewRegistry()}
	ctx, cancel := context.WithCancel(context.Background())
	var loops sync.WaitGroup
	loops.Go(func() { check(t, store.Run(ctx)) })
	if options != nil {
		loops.Go(func() { check(t, New(rt, backup.NewService(dir, store, rt.Logger), *options).Run(ctx)) })
		synctest.Wait()
	}
	b.stop = sync.OnceFunc(func() {
		cancel()
		loops.Wait()
		check(t, store.Close())
		check(t, dir.Unlock())
	})
	t.Cleanup(b.stop)
	return b
}

func (b *board) write() {
	record := sqlstore.Record{Key: sqlstore.Key{Resource: "things", Name: rand.Text()}, Body: []byte(`""`)}
	must(b.store.Commit(b.t.Context(), sqlstore.Write{Operation: sqlstore.Create, Record: record}))
}

// cutPower returns a copy of the data directory as it is now.
func (b *board) cutPower() string {
	synctest.Wait()
	copied := b.t.TempDir()
	check(b.t, os.Remove(b.dir.Path(datadir.Database+"-reserve"))) // it is large, and holds nothing
	check(b.t, os.CopyFS(copied, os.DirFS(b.dir.Path(""))))
	b.stop()
	return copied
}

// wantBackups checks the number of records in each backup, in the order of their names.
func wantBackups(t *testing.T, dir string, want ...int64) {
	t.Helper()
	synctest.Wait()
	var got []int64
	for _, path := range must(filepath.Glob(dir + "/*Z.backup")) {
		check(t, format.ReadFile(path, func(reader *format.Reader) error {
			got = append(got, reader.Header.Records)
			return reader.Verify(t.Context())
		}))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got backups of %v records, want %v", got, want)
	}
}

func TestTheScheduleKeepsTheNewestWhileTheClockRunsBackwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, began := filepath.Join(t.TempDir(), "backups"), time.Now()
		backwards := func() time.Time { return began.Add(-time.Since(began)) }
		b := bootWithClock(t, t.TempDir(), &Options{Dir: dir, Interval: time.Hour, Keep: 2}, backwards)
		wantBackups(t, dir, 0)
		first := must(filepath.Glob(dir + "/*"))[0]
		foreign := []string{first + ".copy", dir + "/coracle-00000000-000001-20000101T000000Z.backup.partial-1", dir + "/notes"}
		for _, path := range append(foreign, first+".partial-1") {
			check(t, os.WriteFile(path, nil, 0o600))
		}
		b.write()
		time.Sleep(59 * time.Minute)
		wantBackups(t, dir, 0)
		time.Sleep(2 * time.Minute)
		wantBackups(t, dir, 0, 1)
		b.write()
		time.Sleep(time.Hour)
		wantBackups(t, dir, 1, 2)

		wal := must(os.ReadFile(b.dir.Path(datadir.Database + "-wal")))
		time.Sleep(3 * time.Hour)
		wantBackups(t, dir, 1, 2)
		if !slices.Equal(must(os.ReadFile(b.dir.Path(datadir.Database+"-wal"))), wal) {
			t.Error("an idle server wrote")
		}
		if left := must(filepath.Glob(dir + "/*")); len(left) != len(foreign)+2 || b.log.Len() > 0 {
			t.Errorf("got the files %q and the log %q", left, b.log.String())
		}
	})
}

func TestAnIdleBoardThatLosesPowerHourlyGetsItsBackup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := &Options{Dir: t.TempDir(), Interval: 4 * time.Hour, Keep: 7}
		b := boot(t, t.TempDir(), options)
		b.write()
		for range 6 {
			time.Sleep(time.Hour)
			b = boot(t, b.cutPower(), options)
		}
		wantBackups(t, options.Dir, 0, 1)
	})
}

func TestAMissingDiskCostsOneLineAndABadBackupIsTakenAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := filepath.Join(t.TempDir(), "disk")
		options := &Options{Dir: disk + "/backups", Interval: time.Hour, Keep: 1}
		b := boot(t, t.TempDir(), options)
		time.Sleep(2 * time.Hour)
		wantBackups(t, options.Dir)
		check(t, os.Mkdir(disk, 0o700))
		time.Sleep(10 * time.Minute)
		wantBackups(t, options.Dir, 0)
		if log := b.log.String(); strings.Count(log, "\n") != 1 || !strings.Contains(log, disk) {
			t.Errorf("got the log %q", log)
		}
		path := must(filepath.Glob(options.Dir + "/*"))[0]
		check(t, os.Truncate(path, must(os.Stat(path)).Size()-1))
		time.Sleep(time.Hour)
		wantBackups(t, options.Dir, 0)
	})
}

func TestAFailedBackupCostsNoOlderOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := &Options{Dir: t.TempDir(), Interval: time.Hour, Keep: 1}
		b := boot(t, t.TempDir(), options)
		spoiled := sqlstore.Record{Key: sqlstore.Key{Resource: "things", Name: "a"}, Body: []byte("{")}
		must(b.store.Commit(t.Context(), sqlstore.Write{Operation: sqlstore.Create, Record: spoiled}))
		time.Sleep(2 * time.Hour)
		wantBackups(t, options.Dir, 0)
		if left := must(os.ReadDir(options.Dir)); len(left) != 1 || !strings.Contains(b.log.String(), "coracle restore") {
			t.Errorf("got the files %v and the log %q", left, b.log.String())
		}
	})
}

func TestANewDatabaseWaitsForItsFirstBackupAndSparesThoseOfALostOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dataDir, options := t.TempDir(), &Options{Dir: t.TempDir(), Interval: time.Hour, FirstAt: time.Minute, Keep: 1}
		b := boot(t, dataDir, options)
		b.write()
		b.write()
		wantBackups(t, options.Dir)
		time.Sleep(2 * time.Minute)
		wantBackups(t, options.Dir, 2)
		b.stop()

		check(t, os.Remove(filepath.Join(dataDir, datadir.Database)))
		boot(t, dataDir, options).write()
		time.Sleep(2 * time.Hour)
		wantBackups(t, options.Dir, 2, 1)
	})
}
