package schedule

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coracle/coracle/server/internal/backup"
	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/backup/restore"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/sqlstore"
)

const tokens = "tokens.coracle.internal"

func (b *board) create(key sqlstore.Key, uid string) (revision int64) {
	record := sqlstore.Record{Key: key, Body: fmt.Appendf(nil, `{"metadata":{"uid":%q}}`, uid)}
	return must(b.store.Commit(b.t.Context(), sqlstore.Write{Operation: sqlstore.Create, Record: record}))
}

func (b *board) revoke() {
	key := sqlstore.Key{Resource: tokens, Name: "token"}
	token := sqlstore.Record{Key: key, Revision: b.create(key, "")}
	must(b.store.Commit(b.t.Context(), sqlstore.Write{Operation: sqlstore.Delete, Record: token}))
}

// writeHourly has a schedule with that interval take some backups.
func (b *board) writeHourly(hours int) {
	for range hours {
		b.write()
		time.Sleep(time.Hour + time.Second)
	}
}

func TestTheBackupsOfALostDatabaseOutlastItsSuccessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dataDir, options := t.TempDir(), &Options{Dir: t.TempDir(), Interval: time.Hour, FirstAt: time.Minute, Keep: 1}
		b := boot(t, dataDir, options)
		b.create(format.DatabaseKey(), "lost")
		b.writeHourly(1)
		b.stop()
		// This one does not name its database in the header, like those of the last release.
		name := strings.Replace(must(filepath.Glob(options.Dir + "/*"))[0], "000001", "000002", 1)
		must(backup.Save(t.Context(), dataDir, backup.KeyOptions{}, name, time.Now(), nil))

		check(t, os.Remove(filepath.Join(dataDir, datadir.Database)))
		b = boot(t, dataDir, options)
		b.create(format.DatabaseKey(), "successor")
		b.writeHourly(5)
		wantBackups(t, options.Dir, 2, 2, 6)
	})
}

func TestTheBackupsOfATimeThatARestoreHasUndoneStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dataDir, options := t.TempDir(), &Options{Dir: t.TempDir(), Interval: time.Hour, FirstAt: time.Minute, Keep: 2}
		b := boot(t, dataDir, options)
		b.create(format.DatabaseKey(), "same")
		b.writeHourly(2)
		b.stop()
		wantBackups(t, options.Dir, 2, 3)
		must(restore.Run(t.Context(), restore.Options{DataDir: dataDir, File: must(filepath.Glob(options.Dir + "/*"))[0], Force: true}))
		boot(t, dataDir, options).writeHourly(4)
		wantBackups(t, options.Dir, 3, 6, 7)
	})
}
