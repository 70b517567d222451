package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/reconcile"
)

// nodeController writes the boards' Nodes.
type nodeController struct {
	runtime *reconcile.Runtime
	tracker *tracker
	// status writes the status subresource, which takes labels and annotations too.
	status  resources.Client[*corev1.Node]
	watched lazyTables
}

func newNodeController(rt *reconcile.Runtime, t *tracker) *reconcile.Controller[*board] {
	nodes := revisionTable[*corev1.Node](rt.Registry)
	c := &nodeController{
		runtime: rt, tracker: t,
		status:  resources.NewClient[*corev1.Node](rt.Registry).WithFieldManager(FieldManager).Status(),
		watched: lazyTables{tables: []*cache.Table[int64]{nodes}},
	}
	return newWriter(rt, reconcile.Options[*board]{
		Name:      "agent-nodes",
		Reconcile: c.Reconcile,
		Sources: []reconcile.Source[*board]{
			reconcile.WatchLazily(nodes, func(change cache.Change[int64]) []*board { return t.boardsNamed(change.Name) }),
		},
		Workers: 32, // so that the writes share commits when a whole site loses power
	})
}

// Reconcile makes a board's Node say what is known of the board, and forgets a board whose Node has gone.
func (c *nodeController) Reconcile(ctx context.Context, b *board) (reconcile.Result, error) {
	defer c.watched.unloadIf(c.tracker.isEmpty)
	if !c.tracker.checkOwned(b) {
		return reconcile.Result{}, nil
	}
	if err := c.watched.load(ctx); err != nil {
		return reconcile.Result{}, err
	}
	state, r := c.tracker.stateOf(b)
	err := c.write(ctx, b, state, r)
	if reconcile.IsPostponed(ctx, err) {
		return reconcile.Result{}, err
	}
	var webhookErr error
	if errors.Is(err, resources.ErrWebhook) {
		webhookErr = err
	}
	if r != nil && (IsPermanent(err) || webhookErr != nil) {
		c.tracker.sendProblem(b, fmt.Sprintf("the report was not written to the Node: %.500s", err))
		err = c.write(ctx, b, state, nil) // the Node must still say whether the board is up
	}
	switch {
	case isLostRace(err):
		return reconcile.Result{After: c.tracker.minWriteInterval, NotBefore: c.tracker.minWriteInterval}, nil
	case apierrors.IsNotFound(err):
		return reconcile.Result{}, c.forget(ctx, b)
	case IsPermanent(err):
		c.runtime.Logger.Warn("an agent's Node could not be written", "node", b.name, "error", err)
		return reconcile.Result{}, nil
	}
	return reconcile.Result{}, cmp.Or(err, webhookErr)
}

func (c *nodeController) write(ctx context.Context, b *board, state liveness, r *report) error {
	// An edit that changes nothing would still call the webhooks.
	errUnchanged := errors.New("the Node is as it should be")
	err := c.status.Edit(c.tracker.owner.Fence(ctx, string(b.uid)), resources.Key{Name: b.name}, func(node *corev1.Node) error {
		if node.UID != b.uid {
			return apierrors.NewNotFound(corev1.Resource("nodes"), b.name)
		}
		if node.DeletionTimestamp != nil {
			c.tracker.markDeleted(b)
			state, r = lost, nil
		}
		before := node.DeepCopy()
		updateNode(node, state, r, c.runtime.Now())
		if equality.Semantic.DeepEqual(node, before) {
			return errUnchanged
		}
		return nil
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

func (c *nodeController) forget(ctx context.Context, b *board) error {
	c.tracker.markDeleted(b)
	if c.tracker.isShared() {
		if err := c.tracker.owner.Forget(ctx, string(b.uid)); err != nil {
			return err
		}
	}
	c.tracker.forget(b)
	return nil
}
