package binary

import (
	"net"
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

func TestSystemdIsToldThatTheServerWaitsForItsDatastore(t *testing.T) {
	t.Parallel()
	systemd, down := e2e.ListenAsSystemd(t), e2e.MockDatabase(t, func(net.Conn) {})
	command := e2e.Build(t).Command(t, systemd.Variables(), "serve", e2e.DatastoreFlag, "postgres://ann@"+down+"/db")
	e2e.Check(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // it is killed when the test ends
	systemd.Await("STATUS=Waiting for the datastore: ")
}
