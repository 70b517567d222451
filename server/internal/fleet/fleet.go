package fleet

import (
	"context"
	"net/http"
	"time"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/access/authz"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

// FieldManager is the name in managedFields of what is written for a board.
const FieldManager = "coracle-agent"

// Options are a Fleet's parts. All are required.
type Options struct {
	Runtime  *reconcile.Runtime
	Access   *access.Service
	Receipts ReceiptRenewer
	// GracePeriod is the time from a board's last heartbeat by which its Node says Unknown.
	GracePeriod time.Duration
}

// ReceiptRenewer keeps the boards' proofs of their joins up to date.
type ReceiptRenewer interface {
	// RenewReceipt takes the header of an agent's handshake. It returns a receipt to send to the agent, or "".
	RenewReceipt(header http.Header, board string, allowed *resources.TokenAgent) string
}

// Fleet is all the boards of one server.
type Fleet struct {
	access    *access.Service
	receipts  ReceiptRenewer
	tracker   *tracker
	ownership *ownershipController
	nodes     reconcile.Runner
	endpoints reconcile.Runner
}

// New returns a fleet, which writes nothing until Run runs.
func New(options Options) *Fleet {
	rt := options.Runtime
	var owner *sqlstore.AgentOwner
	if rt.Store.IsShared() {
		owner = sqlstore.NewAgentOwner(rt.Store)
	}
	t := newTracker(options.GracePeriod, owner)
	nodes, endpoints, ownership := newNodeController(rt, t), newEndpointsController(rt, t), newOwnershipController(rt, t)
	t.queues = queues{node: nodes.Add, endpoints: endpoints.Add, acquire: ownership.queueAcquire}
	return &Fleet{access: options.Access, receipts: options.Receipts, tracker: t, ownership: ownership, nodes: nodes, endpoints: endpoints}
}

// Connected counts the agents that have a socket open.
func (f *Fleet) Connected() int { return f.tracker.countConnected() }

// Run maintains the Nodes and Endpoints until ctx ends, and then closes the sockets. Boards must be able to connect by now.
func (f *Fleet) Run(ctx context.Context) error {
	defer f.tracker.closeSockets()
	return reconcile.Group{f.ownership, runnerFunc(f.runAfterLoad)}.Run(ctx)
}

// runAfterLoad waits for the stored boards to be known, since the addresses of an unknown board would be removed.
func (f *Fleet) runAfterLoad(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-f.ownership.loaded:
		return reconcile.Group{runnerFunc(f.tracker.runTicks), f.nodes, f.endpoints}.Run(ctx)
	}
}

type runnerFunc func(context.Context) error

func (run runnerFunc) Run(ctx context.Context) error { return run(ctx) }

// Accept checks an agent's handshake, and returns the function that takes over its websocket.
func (f *Fleet) Accept(caller authn.Caller, r *http.Request) (func(*websocket.Conn), error) {
	name, allowed := caller.User.NodeName(), caller.User.Agent()
	if allowed == nil {
		return nil, Forbidden("only a token that came from a join can connect as an agent")
	}
	ticket, err := f.ownership.nextTicket()
	if err != nil {
		return nil, err
	}
	s := &socket{tracker: f.tracker, allowed: allowed, ticket: ticket, openedAt: time.Now()}
	header := r.Header
	return func(conn *websocket.Conn) {
		if !s.open(conn, name) {
			return
		}
		right := authz.Attributes{Verb: "get", IsPath: true, Path: authz.AgentPath}
		stream := f.access.TrackStream(context.Background(), caller, right, s.onAccessLost)
		f.tracker.sockets.Go(func() {
			if receipt := f.receipts.RenewReceipt(header, name, allowed); receipt != "" {
				s.send(notice{Receipt: receipt})
			}
		})
		go func() {
			defer f.tracker.sockets.Done()
			defer stream.Untrack()
			s.readLoop()
		}()
	}, nil
}
