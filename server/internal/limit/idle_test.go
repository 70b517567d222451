package limit

import (
	"net"
	"net/http"
	"slices"
	"testing"
	"time"
)

func TestPastTheBoundTheLongestIdleConnectionIsClosedAndNeverABusyOne(t *testing.T) {
	idle := NewIdleConnections(2)
	var conns []net.Conn
	connect := func(states ...http.ConnState) {
		conn, _ := net.Pipe()
		conns = append(conns, conn)
		for _, state := range states {
			idle.Track(conn, state)
		}
	}
	connect(http.StateNew, http.StateActive)
	connect(http.StateNew, http.StateActive, http.StateHijacked)
	connect(http.StateNew, http.StateActive, http.StateIdle)
	connect(http.StateNew)
	connect(http.StateNew)

	var closed []bool
	for _, conn := range conns {
		closed = append(closed, conn.SetDeadline(time.Time{}) != nil)
	}
	if want := []bool{false, false, true, false, false}; !slices.Equal(closed, want) {
		t.Errorf("closed: got %v, want %v", closed, want)
	}
}
