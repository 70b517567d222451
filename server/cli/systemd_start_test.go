package cli

import (
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// listenAsSystemd returns a function that takes the notifications which have come, and never waits.
func listenAsSystemd(t *testing.T) (received func() []string) {
	path := filepath.Join(t.TempDir(), "n")
	socket, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_DGRAM, 0)
	if err == nil {
		t.Cleanup(func() { _ = syscall.Close(socket) })
		err = syscall.Bind(socket, &syscall.SockaddrUnix{Name: path})
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("NOTIFY_SOCKET", path)
	return func() (messages []string) {
		for buffer := make([]byte, 1024); ; {
			n, _, err := syscall.Recvfrom(socket, buffer, syscall.MSG_DONTWAIT)
			if err != nil {
				return messages
			}
			messages = append(messages, string(buffer[:n]))
		}
	}
}

func TestAWaitForTheDatastoreGetsNoMoreTime(t *testing.T) {
	received := listenAsSystemd(t)
	synctest.Test(t, func(t *testing.T) {
		const extension = "EXTEND_TIMEOUT_USEC=120000000"
		want := func(messages ...string) {
			t.Helper()
			synctest.Wait()
			if got := received(); !slices.Equal(got, messages) {
				t.Fatalf("got %q, want %q", got, messages)
			}
		}
		waiting := make(chan error)
		go systemdNotifier{logger: slog.Default(), reminder: startReminder}.awaitStart(t.Context(), nil, waiting)
		want(extension)
		waiting <- errors.New("it is down\nREADY=1")
		want("STATUS=Waiting for the datastore: it is down READY=1")
		for range 20 {
			time.Sleep(25 * time.Second) // an attempt that fails slowly
			waiting <- errors.New("it is down\nREADY=1")
			want()
		}
		time.Sleep((remindersPerAttempt + 1) * startReminder) // the database is back, and is being migrated
		want(extension, extension)
	})
}
