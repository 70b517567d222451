package cli

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// transcript takes log lines to the socket that notifications go to, which puts the two in one order.
type transcript struct{ net.Conn }

func (t transcript) Write(line []byte) (int, error) {
	return t.Conn.Write(append([]byte("log "), line...))
}

func TestSystemdIsToldOnlyWhatIsTrue(t *testing.T) {
	address := &net.UnixAddr{Net: "unixgram", Name: filepath.Join(t.TempDir(), "n")}
	socket, err := net.ListenUnixgram("unixgram", address)
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	logs, err := net.DialUnix("unixgram", nil, address)
	if err != nil {
		t.Fatal(err)
	}
	defer logs.Close()
	t.Setenv("NOTIFY_SOCKET", address.Name)
	t.Setenv("WATCHDOG_USEC", "400000")
	// await reads up to a message, and fails on the way at any with the forbidden text.
	await := func(wanted, forbidden string) {
		t.Helper()
		_ = socket.SetReadDeadline(time.Now().Add(time.Minute))
		for buffer := make([]byte, 1024); ; {
			n, err := socket.Read(buffer)
			if message := string(buffer[:n]); err != nil || strings.Contains(message, forbidden) {
				t.Fatalf("got %q, %v before %q", message, err, wanted)
			} else if strings.Contains(message, wanted) {
				return
			}
		}
	}

	var state atomic.Value
	state.Store("hung")
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case state.Load() == "hung":
			<-r.Context().Done()
		case state.Load() == "failing" || r.URL.Path != "/livez": // as /readyz may, for the disk's sake
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	web.StartTLS()
	defer web.Close()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	serving := make(chan string, 1)
	go systemdNotifier{logger: slog.New(slog.NewTextHandler(transcript{logs}, nil)), reminder: time.Millisecond}.run(ctx, serving, nil)

	for range 3 {
		await("EXTEND_TIMEOUT_USEC=120000000", "READY")
	}
	serving <- web.URL
	await("READY=1", "WATCHDOG")
	await("does not answer", "WATCHDOG")
	state.Store("failing")
	await("503", "WATCHDOG")
	state.Store("well")
	await("WATCHDOG=1", "STOPPING")
	await("WATCHDOG=1", "STOPPING")
	stop()
	await("STOPPING=1", "READY")
}
