//go:build faults

package faults

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

func testCutInBackup(t *testing.T) {
	b := e2e.Build(t)
	board, spare, acknowledged := newBoard(t, b), newBoard(t, b), newWriteLog(t)
	// The backup has a disk to itself, because on ext4 the server's syncs would cover for any that it lacks.
	file := filepath.Join(spare.disk.root, "backup")
	server, c := board.boot()
	acknowledged.fill(c, "object", 50, 16<<10)
	spare.cutAtEachStep(func(how startOptions) *program {
		e2e.Check(t, os.RemoveAll(file))
		spare.disk.sync()
		backup := spare.start(how, "backup", "--data-dir", board.dir, file)
		backup.finish()
		board.cutPower(losesAll)
		return backup
	}, func(done bool) {
		if _, err := os.Stat(file); done || !errors.Is(err, fs.ErrNotExist) {
			spare.start(startOptions{}, "restore", "--force", "--data-dir", spare.dir, file).finish()
			spare.recovers(acknowledged.clone().verifyAndWrite)
		}
		board.checkData()
		server, c = board.boot()
		acknowledged.verifyAndWrite(c)
	})
	server.stop()
}

func testCutInRestore(t *testing.T) {
	b := e2e.Build(t)
	source, fromBackup, file := newBoard(t, b), newWriteLog(t), filepath.Join(t.TempDir(), "backup")
	server, c := source.boot()
	fromBackup.fill(c, "new", 20, 8<<10)
	source.start(startOptions{}, "backup", "--data-dir", source.dir, file).finish()
	server.stop()

	board, old := newBoard(t, b), newWriteLog(t)
	server, c = board.boot()
	old.fill(c, "old", 40, 8<<10)
	server.kill() // leaves a WAL, which must not meet the new database
	fromBackup.saw(old.highest)
	oldKeys, putBack := board.keys(), board.keepCopy()

	board.cutAtEachStep(func(how startOptions) *program {
		putBack()
		restore := board.start(how, "restore", "--force", "--data-dir", board.dir, file)
		restore.finish()
		return restore
	}, func(done bool) {
		board.recovers(func(c *e2e.Cluster) {
			if board.keys() == oldKeys && !done {
				old.clone().verifyAndWrite(c)
				return
			}
			e2e.Equal(t, "the keys are those of the backup", board.keys() == source.keys(), true)
			fromBackup.clone().verifyAndWrite(c)
		})
	})
}
