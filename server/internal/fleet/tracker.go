package fleet

import (
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

const (
	messagesPerSecond, messageBurst = 10, 200
	// changeBurst is how many changed reports of a board are written as they come. Later ones are deferred, and only the newest counts.
	changeBurst = 20
)

// board is one instance of a Node that an agent manages. The tracker's lock guards the fields that change.
type board struct {
	name string
	uid  types.UID
	// These outlast a socket, so reconnecting does not refill them.
	messageLimit, changeLimit *rate.Limiter

	// isOwned is false while another server may be the one to write for the board.
	isOwned bool
	// acquiring is the socket whose first report has yet to make this server the board's owner.
	acquiring *socket
	liveness  liveness
	// isKnown is false until the board has been loaded or has sent a heartbeat. Only a known board counts as reconnecting.
	isKnown bool
	// isDeleted is set once the deletion of the Node has begun.
	isDeleted bool
	silence   time.Duration
	socket    *socket
	// report is nil until the first one since the server started. deferred is a newer one that changeLimit holds back.
	report, deferred *report
}

// queues make keys due in the controllers. They never block.
type queues struct {
	node      func(*board)
	endpoints func(resources.Key)
	acquire   func()
}

// tracker is what this server knows of the boards. It is all in memory.
type tracker struct {
	timing
	// owner is nil unless the database is shared.
	owner  *sqlstore.AgentOwner
	queues queues
	// ticksNeeded restarts the ticks, which stop while every board is lost.
	ticksNeeded chan struct{}
	sockets     sync.WaitGroup

	mu     sync.Mutex
	boards map[types.UID]*board
	// boardsByName has more than one under a name only until the board of a deleted Node is forgotten.
	boardsByName map[string][]*board
	// endpointsInUse has the Endpoints that boards are in, or want to be in.
	endpointsInUse sets.Set[resources.Key]
	// sinceReconnect is the time since a pending board last reconnected.
	sinceReconnect time.Duration
	connected      int
	isStopping     bool
}

// newTracker returns a tracker whose queues the caller must set.
func newTracker(gracePeriod time.Duration, owner *sqlstore.AgentOwner) *tracker {
	t := &tracker{
		timing: timingFor(gracePeriod), owner: owner, ticksNeeded: make(chan struct{}, 1),
		boards: map[types.UID]*board{}, boardsByName: map[string][]*board{}, endpointsInUse: sets.New[resources.Key](),
	}
	if t.isShared() { // an agent that has one URL for all servers waits the whole period on a frozen one
		t.reconnectTime = max(gracePeriod, agentFailoverTime)
	}
	return t
}

func (t *tracker) isShared() bool { return t.owner != nil }

func (t *tracker) countConnected() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.connected
}

func (t *tracker) isEmpty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.boards) == 0
}

func (t *tracker) boardsNamed(name string) []*board {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.boardsByName[name])
}

// addStored adds a board that was found in the database.
func (t *tracker) addStored(name string, uid types.UID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.getOrAddLocked(name, uid)
	b.isKnown = true
	t.queues.node(b)
}

// stateOf returns what the board's Node should say.
func (t *tracker) stateOf(b *board) (liveness, *report) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return b.liveness, b.report
}

// markDeleted takes a board out of its Endpoints for good, and closes its socket.
func (t *tracker) markDeleted(b *board) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !b.isDeleted {
		b.isDeleted = true
		t.queueEndpointsOfLocked(b)
		t.revokeLocked(b)
	}
}

// forget removes a board whose Node has gone.
func (t *tracker) forget(b *board) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.removeLocked(b)
	if t.isShared() { // its addresses were left alone for as long as it had a record
		t.queueEndpointsOfLocked(b)
	}
}

func (t *tracker) getOrAddLocked(name string, uid types.UID) *board {
	b := t.boards[uid]
	if b == nil {
		b = &board{
			name: name, uid: uid, isOwned: !t.isShared(),
			messageLimit: rate.NewLimiter(messagesPerSecond, messageBurst),
			changeLimit:  rate.NewLimiter(rate.Every(t.changeInterval), changeBurst),
		}
		t.boards[uid] = b
		t.boardsByName[name] = append(t.boardsByName[name], b)
	}
	t.startTicks()
	return b
}

func (t *tracker) removeLocked(b *board) {
	if t.boards[b.uid] != b {
		return
	}
	delete(t.boards, b.uid)
	t.boardsByName[b.name] = slices.DeleteFunc(t.boardsByName[b.name], func(other *board) bool { return other == b })
	if len(t.boardsByName[b.name]) == 0 {
		delete(t.boardsByName, b.name)
	}
}

func (t *tracker) receiveLocked(b *board, r *report) {
	b.deferred = r
	if reflect.DeepEqual(r, b.report) {
		b.deferred = nil
	}
	t.applyDeferredLocked(b)
	t.queueServices(b.report) // a new socket has yet to be told of their problems
	t.heartbeatLocked(b)
}

func (t *tracker) applyDeferredLocked(b *board) {
	if b.deferred == nil || !b.changeLimit.Allow() {
		return
	}
	t.queueServices(b.report)
	b.report, b.deferred = b.deferred, nil
	t.queueServices(b.report)
	t.queues.node(b)
}

func (t *tracker) queueEndpointsOfLocked(b *board) {
	if b.report != nil {
		t.queueServices(b.report)
		return
	}
	for key := range t.endpointsInUse { // without a report, it may be in any
		t.queues.endpoints(key)
	}
}

// queueAllowed queues every Endpoints object that a token lets its board be in.
func (t *tracker) queueAllowed(allowed *resources.TokenAgent) {
	for _, name := range allowed.Advertise {
		t.queues.endpoints(resources.Key{Namespace: allowed.Namespace, Name: name})
	}
}

func (t *tracker) queueServices(r *report) {
	if r != nil {
		for _, s := range r.services {
			t.queues.endpoints(s.endpoints)
		}
	}
}
