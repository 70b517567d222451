package e2e

import (
	"net"
	"testing"
)

func TestSystemdIsToldThatTheServerWaitsForItsDatastore(t *testing.T) {
	t.Parallel()
	systemd, down := listenAsSystemd(t), mockDatabase(t, func(net.Conn) {})
	command := build(t).command(t, systemd.variables(), "serve", datastoreFlag, "postgres://ann@"+down+"/db")
	check(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the end of the test has killed it
	systemd.await("STATUS=Waiting for the datastore: ")
}
