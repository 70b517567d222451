package fleet

import (
	"github.com/gorilla/websocket"
	"k8s.io/apimachinery/pkg/types"
)

// startAcquiringLocked asks for this server to be recorded as the owner of a socket's board.
func (t *tracker) startAcquiringLocked(s *socket) {
	if t.isShared() {
		s.board.acquiring = s
		t.queues.acquire()
	}
}

// acquiringSockets returns the sockets whose boards this server has yet to acquire.
func (t *tracker) acquiringSockets() (sockets []*socket) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range t.boards {
		if b.acquiring != nil {
			sockets = append(sockets, b.acquiring)
		}
	}
	return sockets
}

// finishAcquiring takes the UIDs of the boards that this server has acquired. It skips a socket that a newer one has replaced.
func (t *tracker) finishAcquiring(sockets []*socket, acquired map[string]bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range sockets {
		b := s.board
		if b.acquiring != s {
			continue
		}
		b.acquiring = nil
		if !acquired[string(b.uid)] {
			t.releaseLocked(b)
			continue
		}
		b.isOwned = true
		t.queues.node(b)
		t.queueAllowed(s.allowed) // it may have advertised more at its last server
	}
}

// setOwned takes the names, by UID, of the boards that are recorded as this server's, and releases all others.
func (t *tracker) setOwned(own map[string]string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for uid, b := range t.boards {
		if _, isOwn := own[string(uid)]; b.isOwned && !isOwn {
			t.releaseLocked(b)
		}
	}
	for uid, name := range own {
		b := t.getOrAddLocked(name, types.UID(uid))
		if !b.isOwned && b.acquiring == nil {
			t.resetToPendingLocked(b)
			b.isOwned, b.isKnown = true, true
			t.queues.node(b)
		}
	}
}

func (t *tracker) countOwned() (count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range t.boards {
		if b.isOwned {
			count++
		}
	}
	return count
}

// releaseLocked leaves a board to its new owner. It is removed only once it would have been lost, so its limits outlast a quick return.
func (t *tracker) releaseLocked(b *board) {
	b.isOwned = false
	if b.acquiring != nil {
		return
	}
	if b.liveness == pending && b.isKnown {
		t.sinceReconnect = 0 // it has reconnected, though not here
	}
	if b.socket != nil && b.socket.hasReported {
		t.disconnectLocked(b, websocket.CloseTryAgainLater, "another server has taken this board")
	}
	t.resetToPendingLocked(b)
	b.isKnown = false
}

// checkOwned reports whether this server writes for the board. If it does not, and the board has gone silent here, it removes the board.
func (t *tracker) checkOwned(b *board) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !b.isOwned && b.liveness == lost && b.socket == nil && b.acquiring == nil {
		t.removeLocked(b)
	}
	return b.isOwned
}
