package e2e

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// NotifySocket is systemd's end of the notifications.
type NotifySocket struct {
	t    *testing.T
	conn *net.UnixConn
}

// ListenAsSystemd opens a socket for notifications.
func ListenAsSystemd(t *testing.T) NotifySocket {
	dir := Must(os.MkdirTemp("", "notify")) // a socket's path must be short
	t.Cleanup(func() { Check(t, os.RemoveAll(dir)) })
	conn := Must(net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(dir, "socket")}))
	t.Cleanup(func() { conn.Close() })
	return NotifySocket{t, conn}
}

// Variables returns the environment that systemd gives a service with a watchdog.
func (n NotifySocket) Variables() []string {
	return []string{"NOTIFY_SOCKET=" + n.conn.LocalAddr().String(), "WATCHDOG_USEC=2000000"}
}

// Await reads notifications until one starts with state.
func (n NotifySocket) Await(state string) {
	n.t.Helper()
	Check(n.t, n.conn.SetReadDeadline(time.Now().Add(Timeout)))
	for message := make([]byte, 1024); ; {
		size, err := n.conn.Read(message)
		Check(n.t, err)
		if strings.HasPrefix(string(message[:size]), state) {
			return
		}
	}
}
