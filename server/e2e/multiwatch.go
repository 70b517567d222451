package e2e

import (
	"fmt"
	"testing"

	"github.com/gorilla/websocket"
)

// MultiWatch is a socket at /watch.
type MultiWatch struct {
	*websocket.Conn
	T *testing.T
}

// TaggedEvent is an event with the id of its subscription.
type TaggedEvent struct {
	ID string
	Event
}

// MultiWatch opens a socket at /watch.
func (c *Cluster) MultiWatch() MultiWatch { return MultiWatch{c.Socket("/watch"), c.T} }

// Send writes a formatted text message.
func (m MultiWatch) Send(format string, args ...any) {
	m.T.Helper()
	Check(m.T, m.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, format, args...)))
}

// Subscribe starts a subscription.
func (m MultiWatch) Subscribe(id, path string) { m.Send(`{"id":%q,"watch":%q}`, id, path) }

// Next reads one event.
func (m MultiWatch) Next() (e TaggedEvent) {
	m.T.Helper()
	Check(m.T, m.ReadJSON(&e))
	return e
}

// Expect reads one event, and checks its subscription, type and object name.
func (m MultiWatch) Expect(id, kind, name string) Object {
	m.T.Helper()
	e := m.Next()
	Equal(m.T, "event", fmt.Sprint(e.ID, " ", e.Type, " ", e.Object.Metadata.Name), fmt.Sprint(id, " ", kind, " ", name))
	return e.Object
}

// Sync returns once every command so far has been carried out, and fails if an event comes first.
func (m MultiWatch) Sync() {
	m.T.Helper()
	m.Send(`{"id":"p","ping":true}`)
	m.Expect("p", "PONG", "")
}
