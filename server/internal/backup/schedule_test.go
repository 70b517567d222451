package backup

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// board is the part of a server that backups need.
type board struct {
	*Service
	t    *testing.T
	log  strings.Builder
	stop func()
}

func boot(t *testing.T, dataDir string, schedule *Schedule) *board {
	b, dir := &board{t: t}, must(datadir.Lock(dataDir))
	must(credentials.Load(dir))
	store := must(sqlstore.Open(t.Context(), sqlstore.Options{Path: dir.Path(datadir.Database)}))
	b.Service = NewService(dir, store, slog.New(slog.NewTextHandler(&b.log, nil)))
	ctx, cancel := context.WithCancel(context.Background())
	var loops sync.WaitGroup
	loops.Go(func() { check(t, store.Run(ctx)) })
	if schedule != nil {
		loops.Go(func() { check(t, b.Run(ctx, *schedule)) })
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

func (b *board) write(text string) {
	record := sqlstore.Record{Key: sqlstore.Key{Resource: "things", Name: rand.Text()}, Body: fmt.Appendf(nil, "%q", text)}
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
		file := must(os.Open(path))
		got = append(got, must(verify(t.Context(), file, keyfile.Keys{}, silent)).Records)
		check(t, file.Close())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got backups of %v records, want %v", got, want)
	}
}

func TestTheScheduleKeepsTheNewestWhileTheClockRunsBackwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, began := filepath.Join(t.TempDir(), "backups"), time.Now()
		b := boot(t, t.TempDir(), &Schedule{Dir: dir, Interval: time.Hour, Keep: 2, Now: func() time.Time { return began.Add(-time.Since(began)) }})
		wantBackups(t, dir, 0)
		first := must(filepath.Glob(dir + "/*"))[0]
		foreign := []string{first + ".copy", dir + "/coracle-00000000-000001-20000101T000000Z.backup.partial-1", dir + "/notes"}
		for _, path := range append(foreign, first+".partial-1") {
			check(t, os.WriteFile(path, nil, 0o600))
		}
		b.write("")
		time.Sleep(59 * time.Minute)
		wantBackups(t, dir, 0)
		time.Sleep(2 * time.Minute)
		wantBackups(t, dir, 0, 1)
		b.write("")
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
		schedule := &Schedule{Dir: t.TempDir(), Interval: 4 * time.Hour, Keep: 7, Now: time.Now}
		b := boot(t, t.TempDir(), schedule)
		b.write("")
		for range 6 {
			time.Sleep(time.Hour)
			b = boot(t, b.cutPower(), schedule)
		}
		wantBackups(t, schedule.Dir, 0, 1)
	})
}

func TestAMissingDiskCostsOneLineAndABadBackupIsTakenAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := filepath.Join(t.TempDir(), "disk")
		schedule := &Schedule{Dir: disk + "/backups", Interval: time.Hour, Keep: 1, Now: time.Now}
		b := boot(t, t.TempDir(), schedule)
		time.Sleep(2 * time.Hour)
		wantBackups(t, schedule.Dir)
		check(t, os.Mkdir(disk, 0o700))
		time.Sleep(10 * time.Minute)
		wantBackups(t, schedule.Dir, 0)
		if log := b.log.String(); strings.Count(log, "\n") != 1 || !strings.Contains(log, disk) {
			t.Errorf("got the log %q", log)
		}
		path := must(filepath.Glob(schedule.Dir + "/*"))[0]
		check(t, os.Truncate(path, must(os.Stat(path)).Size()-1))
		time.Sleep(time.Hour)
		wantBackups(t, schedule.Dir, 0)
	})
}

func TestAFailedBackupCostsNoOlderOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		schedule := &Schedule{Dir: t.TempDir(), Interval: time.Hour, Keep: 1, Now: time.Now}
		b := boot(t, t.TempDir(), schedule)
		spoiled := sqlstore.Record{Key: sqlstore.Key{Resource: "things", Name: "a"}, Body: []byte("{")}
		must(b.store.Commit(t.Context(), sqlstore.Write{Operation: sqlstore.Create, Record: spoiled}))
		time.Sleep(2 * time.Hour)
		wantBackups(t, schedule.Dir, 0)
		if left := must(os.ReadDir(schedule.Dir)); len(left) != 1 || !strings.Contains(b.log.String(), "coracle restore") {
			t.Errorf("got the files %v and the log %q", left, b.log.String())
		}
	})
}

func TestAStalledExportGivesUpItsTurn(t *testing.T) {
	b := boot(t, t.TempDir(), nil)
	for range 16 {
		noise := make([]byte, 1<<20) // in all, more than the sockets hold
		must(rand.Read(noise))
		b.write(fmt.Sprintf("%x", noise))
	}
	web := httptest.NewServer(b.Routes(50 * time.Millisecond)[exportRoute])
	defer web.Close()
	stalled, err := web.Client().Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, web.URL, nil)))
	check(t, err)
	defer stalled.Body.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	check(t, b.inTurn(ctx, func() error { return nil }))
	if _, err := io.Copy(io.Discard, stalled.Body); err == nil {
		t.Error("the export ended as if it were whole")
	}
}

func TestANewDatabaseWaitsForItsFirstBackupAndSparesThoseOfALostOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dataDir, schedule := t.TempDir(), &Schedule{Dir: t.TempDir(), Interval: time.Hour, FirstAt: time.Minute, Keep: 1, Now: time.Now}
		b := boot(t, dataDir, schedule)
		b.write("")
		b.write("")
		wantBackups(t, schedule.Dir)
		time.Sleep(2 * time.Minute)
		wantBackups(t, schedule.Dir, 2)
		b.stop()

		check(t, os.Remove(filepath.Join(dataDir, datadir.Database)))
		boot(t, dataDir, schedule).write("")
		time.Sleep(2 * time.Hour)
		wantBackups(t, schedule.Dir, 2, 1)
	})
}
