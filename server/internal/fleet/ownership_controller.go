package fleet

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

const (
	serverCheckInterval = time.Second
	// absencesToAdopt gives a server the time to take its lease again after the database has restarted.
	absencesToAdopt = 3
	// maxUIDBytes bounds what is recorded, since the UID in a Token can be anything.
	maxUIDBytes = 128
)

// task is a key of the ownership controller. A server with a database of its own has only loadBoards.
type task string

const (
	loadBoards    task = "load boards"
	acquireBoards task = "acquire boards"
	checkServers  task = "check servers"
)

// ownershipController decides which boards this server writes for.
// It has one worker, so the records that a task has read are never older than what another has put in memory.
type ownershipController struct {
	*reconcile.Controller[task]
	registry *resources.Registry
	tracker  *tracker
	// loaded is closed once the boards in the database are known.
	loaded chan struct{}
	// absences counts, by server ID, the checks in a row at which a server had no lease.
	absences map[int64]int
}

func newOwnershipController(rt *reconcile.Runtime, t *tracker) *ownershipController {
	c := &ownershipController{registry: rt.Registry, tracker: t, loaded: make(chan struct{}), absences: map[int64]int{}}
	c.Controller = reconcile.New(rt, reconcile.Options[task]{
		Name:           "agent-ownership",
		Reconcile:      c.Reconcile,
		Sources:        []reconcile.Source[task]{reconcile.AtStart(loadBoards)},
		Workers:        1,
		InitialBackoff: time.Second,
		MaxBackoff:     time.Second,
		OutagePause:    time.Second,
		OnEveryServer:  true,
	})
	return c
}

func (c *ownershipController) queueAcquire() { c.Add(acquireBoards) }

// Reconcile does one task.
func (c *ownershipController) Reconcile(ctx context.Context, key task) (reconcile.Result, error) {
	switch key {
	case acquireBoards:
		return reconcile.Result{}, c.acquireBoards(ctx)
	case checkServers:
		return reconcile.Result{After: serverCheckInterval}, c.checkServers(ctx)
	}
	if err := c.loadBoards(ctx); err != nil {
		return reconcile.Result{}, err
	}
	close(c.loaded)
	if c.tracker.isShared() {
		c.Add(checkServers)
	}
	return reconcile.Result{}, nil
}

// loadBoards finds the boards and their Endpoints both by their labels and by the tokens, since either can be deleted.
// It lists once in place of loading tables, which would go on costing at each write.
func (c *ownershipController) loadBoards(ctx context.Context) error {
	names := map[types.UID]string{}
	err := errors.Join(
		eachLabelled(ctx, c.registry, agentLabel, func(node *corev1.Node) {
			if isManaged(node) {
				names[node.UID] = node.Name
			}
		}),
		eachLabelled(ctx, c.registry, "", func(token *resources.Token) {
			if agent := token.Spec.Agent; agent != nil {
				names[agent.NodeUID] = cmp.Or(names[agent.NodeUID], access.NodeOf(token))
				c.tracker.queueAllowed(agent)
			}
		}),
		eachLabelled(ctx, c.registry, hasAgentsLabel, func(endpoints *corev1.Endpoints) {
			c.tracker.queues.endpoints(resources.KeyOf(endpoints))
		}),
	)
	if err != nil {
		return err
	}
	if c.tracker.isShared() {
		return c.acquireUnowned(ctx, names)
	}
	for uid, name := range names {
		c.tracker.addStored(name, uid)
	}
	return nil
}

// eachLabelled visits the objects that have a label, or with "" all.
func eachLabelled[O resources.Object](ctx context.Context, registry *resources.Registry, label string, visit func(O)) error {
	client := resources.NewClient[O](registry)
	selection, err := client.Resource().Select("", label, "")
	if err != nil {
		return err
	}
	return client.Each(ctx, selection, func(obj O) error {
		visit(obj)
		return nil
	})
}

// acquireUnowned takes those of the boards that have no record, as after a restore.
func (c *ownershipController) acquireUnowned(ctx context.Context, names map[types.UID]string) error {
	var agents []sqlstore.Agent
	for uid, name := range names {
		if len(uid) <= maxUIDBytes {
			agents = append(agents, sqlstore.Agent{UID: string(uid), Name: name})
		}
	}
	if _, err := c.tracker.owner.Acquire(ctx, agents); err != nil {
		return err
	}
	return c.syncWithRecords(ctx)
}

// acquireBoards takes the boards that have made a first report on a socket, in one transaction.
func (c *ownershipController) acquireBoards(ctx context.Context) error {
	sockets := c.tracker.acquiringSockets()
	var agents []sqlstore.Agent
	for _, s := range sockets {
		// A report that has been in a buffer all through a freeze does not show that the board is still connected here.
		if time.Since(s.openedAt) < c.tracker.reconnectTime {
			agents = append(agents, sqlstore.Agent{UID: string(s.board.uid), Name: s.board.name, Ticket: s.ticket})
		}
	}
	if len(agents) == 0 {
		c.tracker.finishAcquiring(sockets, nil)
		return nil
	}
	acquired, err := c.tracker.owner.Acquire(ctx, agents)
	if err != nil {
		return err
	}
	c.tracker.finishAcquiring(sockets, acquired)
	return nil
}

// checkServers adopts the boards of a server that has stayed without its lease, and finds out if any board has left this one.
func (c *ownershipController) checkServers(ctx context.Context) error {
	owner := c.tracker.owner
	servers, err := owner.Servers(ctx)
	if err != nil {
		return err
	}
	for id := range c.absences {
		c.absences[id]++
	}
	recorded := 0
	for _, server := range servers {
		switch {
		case server.IsSelf:
			recorded = server.Agents
		case server.HasLease:
			c.absences[server.ID] = 0
		default:
			c.absences[server.ID] = max(c.absences[server.ID], 1)
		}
	}
	for id, count := range c.absences {
		if count < absencesToAdopt || !owner.HasLease() {
			continue
		}
		if err := owner.AdoptFrom(ctx, id); err != nil {
			return err
		}
		// Even a server that owned no board may have left an Endpoints object unwritten.
		if err := c.loadBoards(ctx); err != nil {
			return err
		}
		delete(c.absences, id)
	}
	if recorded == c.tracker.countOwned() {
		return nil
	}
	return c.syncWithRecords(ctx)
}

func (c *ownershipController) syncWithRecords(ctx context.Context) error {
	own, _, err := c.tracker.owner.Agents(ctx)
	if err != nil {
		return err
	}
	c.tracker.setOwned(own)
	return nil
}

// nextTicket is called before the upgrade, and so before the agent can have given up on a socket that it has reported on.
func (c *ownershipController) nextTicket() (int64, error) {
	switch {
	case !c.tracker.isShared():
		return 0, nil
	case !c.tracker.owner.HasLease():
		return 0, sqlstore.ErrUnavailable
	}
	return c.tracker.owner.NextTicket(context.Background()) // the store bounds the wait
}
