package fleet

import (
	"reflect"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
)

// changesSavedUp is how many changes of a board are written as they come. Later ones take turns, and only the newest counts.
const changesSavedUp = 20

type presence int

const (
	// An awaited board has not been heard since the server started, or was paused. What is stored about it stands.
	awaited presence = iota
	present
	lost
)

// board is one instance of a Node that an agent manages. The Fleet's lock guards what changes.
type board struct {
	name string
	uid  types.UID
	// These outlast a socket, so reconnecting does not refill them.
	messages, changes *rate.Limiter
	// stopWatching belongs to the board's turn at writing its Node.
	stopWatching func()

	// isKept is false while another server may be the one to write for the board.
	isKept bool
	// claim is the socket whose first report has yet to be recorded.
	claim    *socket
	presence presence
	// isKnown is false until the board has been loaded or heard. Only a known one can be said to return.
	isKnown bool
	// isLeaving is set once the deletion of the Node has begun.
	isLeaving bool
	silence   time.Duration
	socket    *socket
	// report is nil until the first one since the server started. A newer one may be waiting for its turn.
	report, waiting *report
}

func (f *Fleet) track(name string, uid types.UID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	b := f.boardOf(name, uid)
	b.isKnown = true
	f.dueNodes.Add(b)
}

// The methods below need the lock.

func (f *Fleet) boardOf(name string, uid types.UID) *board {
	const messagesPerSecond, messagesSavedUp = 10, 200
	b := f.boards[uid]
	if b == nil {
		b = &board{
			name: name, uid: uid, isKept: !f.isShared,
			messages: rate.NewLimiter(messagesPerSecond, messagesSavedUp), changes: rate.NewLimiter(rate.Every(f.changeEvery), changesSavedUp),
		}
		f.boards[uid] = b
	}
	raise(f.somebodyCame)
	return b
}

func (f *Fleet) receive(b *board, r *report) {
	if b.waiting = r; reflect.DeepEqual(r, b.report) {
		b.waiting = nil
	}
	f.takeWaiting(b)
	f.reviewServices(b.report) // a new socket has yet to be told of their problems
	f.hear(b)
}

// hear notes a sign of life.
func (f *Fleet) hear(b *board) {
	if b.presence == awaited && b.isKnown {
		f.sinceReturn = 0
	}
	b.silence, b.isKnown = 0, true
	f.setPresence(b, present)
}

func (f *Fleet) takeWaiting(b *board) {
	if b.waiting == nil || !b.changes.Allow() {
		return
	}
	f.reviewServices(b.report)
	b.report, b.waiting = b.waiting, nil
	f.reviewServices(b.report)
	f.dueNodes.Add(b)
}

func (f *Fleet) setPresence(b *board, now presence) {
	if b.presence != now {
		b.presence = now
		f.dueNodes.Add(b)
		f.reviewEndpointsOf(b)
	}
}

func (f *Fleet) reviewEndpointsOf(b *board) {
	if f.reviewServices(b.report); b.report == nil { // it may be in any
		for key := range f.watched {
			f.dueEndpoints.Add(key)
		}
	}
}

func (f *Fleet) reviewAllowed(allowed *resources.TokenAgent) {
	for _, name := range allowed.Advertise {
		f.dueEndpoints.Add(types.NamespacedName{Namespace: allowed.Namespace, Name: name})
	}
}

func (f *Fleet) reviewServices(r *report) {
	if r != nil {
		for _, s := range r.services {
			f.dueEndpoints.Add(s.endpoints)
		}
	}
}
