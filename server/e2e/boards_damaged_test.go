package e2e

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/server"
)

func TestABoardWhoseRecordsAreDamagedIsNotToldThatItIsRevoked(t *testing.T) {
	d, file := startDamageable(t, server.Config{}), filepath.Join(t.TempDir(), "saved")
	inviter := d.inviter()
	for _, name := range []string{"pi-node", "pi-token", "pi"} {
		inviter.enrol(name)
	}
	const mark = `{"metadata":{"annotations":{"a":"` + markedText + `"}}}`
	d.patch(nodes+"/pi-node", mark)
	d.patch(namedTokens+"/agent-pi-token-"+d.read(nodes + "/pi-token").at("metadata.uid")[:8], mark)
	d.remove(nodes + "/pi")
	mustOperate(t, "backup", d.config.DataDir, file)

	d.restartWithout(markedText)
	for name, code := range map[string]int{
		"pi-node": http.StatusServiceUnavailable, "pi-token": http.StatusServiceUnavailable, "pi": http.StatusUnauthorized,
	} {
		d.asBoard(name).isRefused(code, agentPath, "Coracle-Joined: true")
	}
	d.stop()
	mustOperate(t, "restore", d.config.DataDir, "--force", file)
	c := start(t, d.config)
	for _, name := range []string{"pi-node", "pi-token"} {
		equal(t, "the board", c.asBoard(name).whoami(), "system:node:"+name)
	}
}
