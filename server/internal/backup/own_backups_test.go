package backup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/sqlstore"
)

func (b *board) create(key sqlstore.Key, uid string) (revision int64) {
	record := sqlstore.Record{Key: key, Body: fmt.Appendf(nil, `{"metadata":{"uid":%q}}`, uid)}
	return must(b.store.Commit(b.t.Context(), sqlstore.Write{Operation: sqlstore.Create, Record: record}))
}

func (b *board) revoke() {
	key := sqlstore.Key{Resource: storedTokens, Name: "token"}
	token := sqlstore.Record{Key: key, Revision: b.create(key, "")}
	must(b.store.Commit(b.t.Context(), sqlstore.Write{Operation: sqlstore.Delete, Record: token}))
}

// writeHourly has a schedule with that interval take some backups.
func (b *board) writeHourly(hours int) {
	for range hours {
		b.write("")
		time.Sleep(time.Hour + time.Second)
	}
}

func TestTheBackupsOfALostDatabaseOutlastItsSuccessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dataDir, schedule := t.TempDir(), &Schedule{Dir: t.TempDir(), Interval: time.Hour, FirstAt: time.Minute, Keep: 1, Now: time.Now}
		b := boot(t, dataDir, schedule)
		b.create(databaseKey(), "lost")
		b.writeHourly(1)
		b.stop()
		// This one does not name its database in the header, like those of the last release.
		name := strings.Replace(must(filepath.Glob(schedule.Dir + "/*"))[0], "000001", "000002", 1)
		must(Save(t.Context(), dataDir, KeyChoice{}, name, time.Now(), silent))

		check(t, os.Remove(filepath.Join(dataDir, datadir.Database)))
		b = boot(t, dataDir, schedule)
		b.create(databaseKey(), "successor")
		b.writeHourly(5)
		wantBackups(t, schedule.Dir, 2, 2, 6)
	})
}

func TestTheBackupsOfATimeThatARestoreHasUndoneStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dataDir, schedule := t.TempDir(), &Schedule{Dir: t.TempDir(), Interval: time.Hour, FirstAt: time.Minute, Keep: 2, Now: time.Now}
		b := boot(t, dataDir, schedule)
		b.create(databaseKey(), "same")
		b.writeHourly(2)
		b.stop()
		wantBackups(t, schedule.Dir, 2, 3)
		must(Restore{DataDir: dataDir, File: must(filepath.Glob(schedule.Dir + "/*"))[0], Force: true, Progress: silent}.Run(t.Context()))
		boot(t, dataDir, schedule).writeHourly(4)
		wantBackups(t, schedule.Dir, 3, 6, 7)
	})
}

func TestRevocationsPushOutNoRegularBackupAndDoNotWearTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		schedule := &Schedule{Dir: t.TempDir(), Interval: time.Hour, Keep: 2, Now: time.Now}
		b := boot(t, t.TempDir(), schedule)
		b.writeHourly(1)
		for range 100 {
			b.write("")
			b.revoke()
			time.Sleep(time.Second)
		}
		wantBackups(t, schedule.Dir, 0, 1, 1+extrasSavedUp)
		time.Sleep(extraEvery)
		wantBackups(t, schedule.Dir, 0, 1, 101)
		time.Sleep(time.Hour)
		wantBackups(t, schedule.Dir, 1, 101)
	})
}

func TestARevocationThatIsUnsavedIsBackedUpAtTheStart(t *testing.T) {
	for _, keepsHistory := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			schedule, dataDir := &Schedule{Dir: t.TempDir(), Interval: time.Hour, Keep: 2, Now: time.Now}, t.TempDir()
			restart := func(b *board, schedule *Schedule) *board {
				if !keepsHistory {
					dataDir = b.cutPower() // a copy starts its history anew
				}
				b.stop()
				return boot(t, dataDir, schedule)
			}
			b, key := boot(t, dataDir, nil), sqlstore.Key{Resource: storedTokens, Name: "saved"}
			token := sqlstore.Record{Key: key, Revision: b.create(key, "1")}
			b = restart(b, schedule)
			b.write("")
			b.write("")
			b = restart(b, schedule)
			wantBackups(t, schedule.Dir, 1)

			b = restart(b, nil)
			must(b.store.Commit(t.Context(), sqlstore.Write{Operation: sqlstore.Delete, Record: token}))
			restart(b, schedule)
			wantBackups(t, schedule.Dir, 1, 2)
		})
	}
}
