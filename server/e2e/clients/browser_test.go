//go:build interop

package clients

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coracle/coracle/server/e2e"
)

// browser is a headless Chromium, driven by the DevTools protocol over a pair of pipes.
type browser struct {
	commands *os.File
	writing  sync.Mutex
	lastID   atomic.Int64
	waiting  sync.Map // by id, a chan devToolsMessage
	tabs     sync.Map // by session, a *tab
}

// arguments are those of a DevTools command.
type arguments map[string]any

type devToolsMessage struct {
	ID        int64                     `json:"id"`
	SessionID string                    `json:"sessionId,omitempty"`
	Method    string                    `json:"method"`
	Params    json.RawMessage           `json:"params,omitempty"`
	Result    json.RawMessage           `json:"result,omitempty"`
	Error     *struct{ Message string } `json:"error,omitempty"`
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	args := []string{
		"--headless", "--remote-debugging-pipe", "--user-data-dir=" + t.TempDir(), "--ignore-certificate-errors",
		"--disable-gpu", "--disable-quic", "--disable-dev-shm-usage", "--no-first-run", "--hide-scrollbars",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	theirCommands, commands, err := os.Pipe()
	e2e.Check(t, err)
	replies, theirReplies, err := os.Pipe()
	e2e.Check(t, err)
	command := exec.Command("chromium", args...) //nolint:noctx // it ends with its pipe, which lets it stop its own children
	command.ExtraFiles = []*os.File{theirCommands, theirReplies}
	e2e.Check(t, command.Start())
	theirCommands.Close()
	theirReplies.Close()

	b := &browser{commands: commands}
	go b.listen(bufio.NewReader(replies))
	t.Cleanup(func() {
		commands.Close()
		defer time.AfterFunc(e2e.Timeout, func() { _ = command.Process.Kill() }).Stop()
		_ = command.Wait() // how it ends is not under test
		replies.Close()
	})
	return b
}

func (b *browser) listen(replies *bufio.Reader) {
	for {
		text, err := replies.ReadBytes(0)
		var message devToolsMessage
		if err != nil || json.Unmarshal(bytes.TrimSuffix(text, []byte{0}), &message) != nil {
			return
		}
		if waiter, ok := b.waiting.LoadAndDelete(message.ID); ok {
			waiter.(chan devToolsMessage) <- message
		} else if concerned, ok := b.tabs.Load(message.SessionID); ok {
			concerned.(*tab).record(message)
		}
	}
}

// call runs a command in a tab's session, or with "" in the browser's.
func (b *browser) call(t *testing.T, session, method string, args arguments) e2e.Reply {
	t.Helper()
	id, answered := b.lastID.Add(1), make(chan devToolsMessage, 1)
	b.waiting.Store(id, answered)
	if args == nil {
		args = arguments{}
	}
	text := e2e.Must(json.Marshal(devToolsMessage{ID: id, SessionID: session, Method: method, Params: e2e.Must(json.Marshal(args))}))
	b.writing.Lock()
	_, err := b.commands.Write(append(text, 0))
	b.writing.Unlock()
	e2e.Check(t, err)
	select {
	case message := <-answered:
		if message.Error != nil {
			t.Fatalf("%s: %s", method, message.Error.Message)
		}
		return e2e.Reply{Body: message.Result}
	case <-time.After(e2e.Timeout):
		t.Fatalf("Chromium did not answer %s", method)
		return e2e.Reply{}
	}
}
