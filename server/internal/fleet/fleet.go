// Package fleet is the server's side of the agents: it lets boards join, takes their open sockets for heartbeats,
// and writes their Nodes and Endpoints when, and only when, those differ from what the boards report.
//
// What the boards say is kept in memory under one lock, which is never held across the disk or the network.
// So a stalled disk delays the writing, and has no say in who is alive. A Fleet is safe for concurrent use.
//
// Servers that share a database have a Fleet each, and each writes only for the boards that it keeps.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/lru"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

// The store's names for the resources that a fleet works on.
const (
	storedEndpoints  = "endpoints"
	storedNamespaces = "namespaces"
	storedNodes      = "nodes"
	storedServices   = "services"
	storedTokens     = "tokens.coracle.internal"
)

// Options are a Fleet's parts. All are required.
type Options struct {
	Catalog  *resources.Catalog
	Registry *resources.Registry
	Store    *sqlstore.Store
	Hub      *watchhub.Hub
	Access   *access.Service
	Logger   *slog.Logger
	// Now is for timestamps alone.
	Now func() time.Time
	// GracePeriod is the time from a board's last sign of life by which its Node says Unknown.
	GracePeriod time.Duration
}

// Fleet is all the boards.
type Fleet struct {
	Options
	timing
	dueNodes     *workqueue.Typed[*board]
	dueEndpoints *workqueue.Typed[types.NamespacedName]
	// somebodyCame wakes the clock, which stands still while every board is lost.
	somebodyCame   chan struct{}
	isShared       bool
	somebodyClaims chan struct{}
	open           sync.WaitGroup // the sockets
	// These are by the hash of a board's token: whether it has asked to join, and what the log last said of an unknown one.
	joinsTried, adviceLogged *lru.Cache

	mu     sync.Mutex
	boards map[types.UID]*board
	// watched has what stops the notifications for each Endpoints object that boards are in, or want to be in.
	watched map[types.NamespacedName][]func()
	// sinceReturn is the time since an awaited board last came back.
	sinceReturn time.Duration
	connected   int
	isStopping  bool
}

// New returns a fleet, which writes nothing until Run runs.
func New(options Options) *Fleet {
	f := &Fleet{
		Options: options, timing: timingFor(options.GracePeriod), somebodyCame: make(chan struct{}, 1),
		isShared: options.Store != nil && options.Store.IsShared(), somebodyClaims: make(chan struct{}, 1),
		dueNodes: workqueue.NewTyped[*board](), dueEndpoints: workqueue.NewTyped[types.NamespacedName](),
		boards: map[types.UID]*board{}, watched: map[types.NamespacedName][]func(){},
		joinsTried: lru.New(rememberedBoards), adviceLogged: lru.New(rememberedBoards),
	}
	if f.isShared { // an agent that has one URL for all servers bears a frozen one for the whole period
		f.timeToReturn = max(f.GracePeriod, agentsMoveWithin)
	}
	return f
}

// raise wakes the goroutine that waits on a channel, now or when it next looks.
func raise(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// Connected counts the agents that have a socket open.
func (f *Fleet) Connected() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.connected
}

// Run keeps the Nodes and Endpoints until ctx ends, and then closes the sockets. Boards must be able to connect by now.
func (f *Fleet) Run(ctx context.Context) error {
	// Many Nodes are written at once, so that they share commits when a whole site goes dark.
	const nodesAtOnce, endpointsAtOnce = 32, 8
	defer f.closeSockets()
	context.AfterFunc(ctx, f.dueNodes.ShutDown)
	context.AfterFunc(ctx, f.dueEndpoints.ShutDown)
	for ctx.Err() == nil && f.failed(ctx, "reading the fleet", f.load(ctx)) {
		continue
	}
	var running sync.WaitGroup
	if f.isShared {
		running.Go(func() { f.keepRecords(ctx) })
	}
	running.Go(func() { f.keepTime(ctx) })
	running.Go(func() { drain(ctx, f, f.dueNodes, nodesAtOnce, f.keepNode) })
	drain(ctx, f, f.dueEndpoints, endpointsAtOnce, f.keepEndpoints)
	running.Wait()
	return nil
}

// load finds the boards and their Endpoints both by the marks and by the tokens, since either can be deleted.
func (f *Fleet) load(ctx context.Context) error {
	names := map[types.UID]string{}
	err := errors.Join(
		f.each(ctx, storedNodes, nodeMark, "", func(obj resources.Object) {
			if isManaged(obj.(*corev1.Node)) {
				names[obj.GetUID()] = obj.GetName()
			}
		}),
		f.each(ctx, storedTokens, "", "", func(obj resources.Object) {
			token := obj.(*resources.Token)
			if agent := token.Spec.Agent; agent != nil {
				names[agent.NodeUID] = cmp.Or(names[agent.NodeUID], access.NodeOf(token))
				f.reviewAllowed(agent)
			}
		}),
		f.each(ctx, storedEndpoints, endpointsMark, "", func(obj resources.Object) {
			f.dueEndpoints.Add(types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()})
		}),
	)
	if f.isShared && err == nil {
		return f.keepUnrecorded(ctx, names)
	} else if err == nil {
		for uid, name := range names {
			f.track(name, uid)
		}
	}
	return err
}

func (f *Fleet) each(ctx context.Context, storedAs, labelSelector, fieldSelector string, visit func(resources.Object)) error {
	resource := f.Catalog.Stored(storedAs)
	selection, err := resource.Select("", labelSelector, fieldSelector)
	if err != nil {
		return err
	}
	return f.Registry.Each(ctx, resource, selection, func(obj resources.Object) error {
		visit(obj)
		return nil
	})
}

func (f *Fleet) request(storedAs, namespace, name string) *resources.Request {
	return &resources.Request{Resource: f.Catalog.Stored(storedAs), Namespace: namespace, Name: name, FieldManager: "coracle-agent"}
}

// drain gives each key that is due a turn, and after it the rest that it asks for. No goroutine waits for work but this one.
func drain[K comparable](ctx context.Context, f *Fleet, due *workqueue.Typed[K], atOnce int, turn func(context.Context, K) (rest time.Duration, err error)) {
	var turns errgroup.Group
	turns.SetLimit(atOnce)
	held := heldUp[K]{due: due, delays: workqueue.NewTypedItemExponentialFailureRateLimiter[K](time.Second, 15*time.Second)}
	for key, isOver := due.Get(); !isOver && ctx.Err() == nil; key, isOver = due.Get() {
		turns.Go(func() error {
			rest, err := turn(ctx, key)
			switch {
			case err == nil:
				held.delays.Forget(key)
			case errors.Is(err, resources.ErrWebhook) && ctx.Err() == nil:
				if isFirst := held.tryLater(key); isFirst {
					f.Logger.Warn("what an agent reports was not written; it will be tried again", "error", err)
				}
			case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), errors.Is(err, sqlstore.ErrNotKept), f.failed(ctx, "writing what an agent reports", err):
				due.Add(key)
			}
			time.AfterFunc(rest, func() { due.Done(key) })
			return nil
		})
	}
	_ = turns.Wait() // no turn returns an error
}

// heldUp has the keys whose writes a webhook has stopped. They wait without a turn, so that other boards do not wait for them.
type heldUp[K comparable] struct {
	due     *workqueue.Typed[K]
	delays  workqueue.TypedRateLimiter[K]
	waiting sync.Map
}

func (h *heldUp[K]) tryLater(key K) (isFirst bool) {
	isFirst = h.delays.NumRequeues(key) == 0
	if _, isWaiting := h.waiting.LoadOrStore(key, nil); !isWaiting {
		time.AfterFunc(h.delays.When(key), func() {
			h.waiting.Delete(key)
			h.due.Add(key)
		})
	}
	return isFirst
}

// failed pauses after an error. The caller keeps its turn meanwhile, so a full disk gets few tries however large the fleet is.
func (f *Fleet) failed(ctx context.Context, what string, err error) bool {
	if err == nil || ctx.Err() != nil {
		return false
	}
	if !sqlstore.IsTransient(err) {
		f.Logger.Error(what+" failed; it will be tried again", "error", err)
	}
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
	return true
}

// isRefusal is true of an error that trying again would not cure.
func isRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}
