//go:build faults

package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

// testCutInEncryption cuts the start that first encrypts a database, and then the one that moves its key to another disk.
func (b binary) testCutInEncryption(t *testing.T) {
	board, stick := b.newBoard(t), b.newBoard(t)
	board.start(launch{}, "restore", "--data-dir", board.dir, "testdata/unencrypted.backup").finish()
	key, text := filepath.Join(stick.disk.root, "key"), newKeyText()
	for _, flags := range [][]string{nil, {keyFlag, key}} {
		board.flags = flags
		putBack := board.keepCopy()
		board.cutAtEachStep(func(how launch) *program {
			putBack()
			check(t, os.RemoveAll(key))
			check(t, os.WriteFile(key, []byte(text), 0o600)) // not synced, as a shell leaves it
			server := board.serve(how)
			if server.serves() {
				server.kill()
				stick.cutPower(losesAll)
			}
			return server
		}, func(bool) {
			board.recovers((*cluster).wantCanary)
			files := filesUnder(t, board.dir)
			equal(t, "plain text", holdsCanary(files), false)
			equal(t, "a key in the directory", files[keyName] != "", flags == nil)
		})
	}
}
