//go:build faults

package faults

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

// testCutInEncryption cuts the start that first encrypts a database, and then the one that moves its key to another disk.
func testCutInEncryption(t *testing.T) {
	b := e2e.Build(t)
	board, stick := newBoard(t, b), newBoard(t, b)
	board.start(startOptions{}, "restore", "--data-dir", board.dir, "../testdata/unencrypted.backup").finish()
	key, text := filepath.Join(stick.disk.root, "key"), e2e.NewEncryptionKey()
	for _, flags := range [][]string{nil, {e2e.EncryptionKeyFlag, key}} {
		board.flags = flags
		putBack := board.keepCopy()
		board.cutAtEachStep(func(how startOptions) *program {
			putBack()
			e2e.Check(t, os.RemoveAll(key))
			e2e.Check(t, os.WriteFile(key, []byte(text), 0o600)) // not synced, as a shell leaves it
			server := board.serve(how)
			if server.serves() {
				server.kill()
				stick.cutPower(losesAll)
			}
			return server
		}, func(bool) {
			board.recovers((*e2e.Cluster).WantCanary)
			files := e2e.FilesUnder(t, board.dir)
			e2e.Equal(t, "plain text", e2e.HoldsCanary(files), false)
			e2e.Equal(t, "a key in the directory", files[e2e.EncryptionKeyFile] != "", flags == nil)
		})
	}
}
