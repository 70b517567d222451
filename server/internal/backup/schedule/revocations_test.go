package schedule

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coracle/coracle/sqlstore"
)

func TestRevocationsPushOutNoRegularBackupAndDoNotWearTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := &Options{Dir: t.TempDir(), Interval: time.Hour, Keep: 2}
		b := boot(t, t.TempDir(), options)
		b.writeHourly(1)
		for range 100 {
			b.write()
			b.revoke()
			time.Sleep(time.Second)
		}
		wantBackups(t, options.Dir, 0, 1, 1+extraBurst)
		time.Sleep(extraInterval)
		wantBackups(t, options.Dir, 0, 1, 101)
		time.Sleep(time.Hour)
		wantBackups(t, options.Dir, 1, 101)
	})
}

func TestARevocationThatIsUnsavedIsBackedUpAtTheStart(t *testing.T) {
	for _, keepsHistory := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			options, dataDir := &Options{Dir: t.TempDir(), Interval: time.Hour, Keep: 2}, t.TempDir()
			restart := func(b *board, options *Options) *board {
				if !keepsHistory {
					dataDir = b.cutPower() // a copy starts its history anew
				}
				b.stop()
				return boot(t, dataDir, options)
			}
			b, key := boot(t, dataDir, nil), sqlstore.Key{Resource: tokens, Name: "saved"}
			token := sqlstore.Record{Key: key, Revision: b.create(key, "1")}
			b = restart(b, options)
			b.write()
			b.write()
			b = restart(b, options)
			wantBackups(t, options.Dir, 1)

			b = restart(b, nil)
			must(b.store.Commit(t.Context(), sqlstore.Write{Operation: sqlstore.Delete, Record: token}))
			restart(b, options)
			wantBackups(t, options.Dir, 1, 2)
		})
	}
}

func TestARevocationJustBeforeAStopIsSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := &Options{Dir: t.TempDir(), Interval: time.Hour, Keep: 2}
		b := boot(t, t.TempDir(), options)
		b.write()
		b.revoke()
		wantBackups(t, options.Dir, 0)
		b.stop()
		wantBackups(t, options.Dir, 0, 1)
	})
}

func TestARevocationIsSavedSoonAfterItsDiskComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := filepath.Join(t.TempDir(), "disk")
		check(t, os.Mkdir(disk, 0o700))
		options := &Options{Dir: disk + "/backups", Interval: 24 * time.Hour, Keep: 2}
		b := boot(t, t.TempDir(), options)
		check(t, os.Rename(disk, disk+".unplugged"))
		b.write()
		b.revoke()
		time.Sleep(time.Hour + time.Second)

		check(t, os.Rename(disk+".unplugged", disk))
		wantBackups(t, options.Dir, 0)
		time.Sleep(extraRetry)
		wantBackups(t, options.Dir, 0, 1)
		if log := b.log.String(); strings.Count(log, "\n") != 1 || !strings.Contains(log, "the scheduled backup failed") {
			t.Errorf("got the log %q", log)
		}
	})
}

func TestTheRevocationsOfOneCommandShareABackup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := &Options{Dir: t.TempDir(), Interval: time.Hour, Keep: 2}
		b := boot(t, t.TempDir(), options)
		for range 5 {
			b.revoke()
			time.Sleep(revocationDelay / 10)
		}
		time.Sleep(time.Second)
		names := must(filepath.Glob(options.Dir + "/*"))
		if len(names) != 2 || !strings.Contains(names[1], "-000002-") {
			t.Errorf("got the backups %q, want the first and the second", names)
		}
	})
}
