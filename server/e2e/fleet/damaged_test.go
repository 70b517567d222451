package fleet

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestABoardWhoseRecordsAreDamagedIsNotToldThatItIsRevoked(t *testing.T) {
	d, file := e2e.StartDamageable(t, server.Config{}), filepath.Join(t.TempDir(), "saved")
	inviter := d.WithJoinToken()
	for _, name := range []string{"pi-node", "pi-token", "pi"} {
		inviter.Join(name)
	}
	const mark = `{"metadata":{"annotations":{"a":"` + e2e.MarkedText + `"}}}`
	d.Patch(e2e.Nodes+"/pi-node", mark)
	d.Patch(e2e.Tokens+"/agent-pi-token-"+d.Read(e2e.Nodes + "/pi-token").At("metadata.uid")[:8], mark)
	d.Delete(e2e.Nodes + "/pi")
	e2e.MustRunOffline(t, "backup", d.ServerConfig.DataDir, file)

	d.RestartWithDamage(e2e.MarkedText)
	for name, code := range map[string]int{
		"pi-node": http.StatusServiceUnavailable, "pi-token": http.StatusServiceUnavailable, "pi": http.StatusUnauthorized,
	} {
		d.AsBoard(name).ExpectGet(code, e2e.AgentPath, "Coracle-Joined: true")
	}
	d.Stop()
	e2e.MustRunOffline(t, "restore", d.ServerConfig.DataDir, "--force", file)
	c := e2e.Start(t, d.ServerConfig)
	for _, name := range []string{"pi-node", "pi-token"} {
		e2e.Equal(t, "the board", c.AsBoard(name).WhoAmI(), "system:node:"+name)
	}
}
