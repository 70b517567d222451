package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/sqlstore"
)

const (
	// nodeMark is a label. Once the agent has reported, it holds the Node's own UID, so that a copy of the Node is not taken for it.
	nodeMark = access.MarkPrefix + "agent"
	// ownLabelsMark is an annotation with the keys of the labels that came from the agent.
	ownLabelsMark = access.MarkPrefix + "agent-labels"
)

func isManaged(node *corev1.Node) bool { return node.Labels[nodeMark] == string(node.UID) }

// keepNode makes a board's Node say what is known of the board.
func (f *Fleet) keepNode(ctx context.Context, b *board) (time.Duration, error) {
	if !f.keeps(b) {
		return 0, nil
	}
	if b.stopWatching == nil {
		b.stopWatching = f.Hub.Notify(sqlstore.Selection{Resource: storedNodes, Name: b.name}, func() { f.dueNodes.Add(b) })
	}
	f.mu.Lock()
	now, r := b.presence, b.report
	f.mu.Unlock()
	err := f.writeNode(ctx, b, now, r)
	if errors.Is(err, sqlstore.ErrNotKept) {
		return f.shortestRest, err
	}
	var ofWebhook error
	if errors.Is(err, resources.ErrWebhook) {
		ofWebhook = err
	}
	if (isRefusal(err) || ofWebhook != nil) && r != nil { // whether the board is up must be told all the same
		f.mu.Lock()
		b.socket.tell(fmt.Sprintf("the report was not written to the Node: %.500s", err))
		f.mu.Unlock()
		err = f.writeNode(ctx, b, now, nil)
	}
	switch {
	case apierrors.IsNotFound(err):
		return 0, f.forget(ctx, b)
	case isRefusal(err):
		f.Logger.Warn("an agent's Node could not be written", "node", b.name, "error", err)
	default:
		return 0, cmp.Or(err, ofWebhook)
	}
	return 0, nil
}

// keeps reports whether the board is this server's to write for. One that is not, and has gone quiet here, is dropped.
func (f *Fleet) keeps(b *board) bool {
	f.mu.Lock()
	isKept := b.isKept
	isDropped := !isKept && b.presence == lost && b.socket == nil && b.claim == nil
	if isDropped && f.boards[b.uid] == b {
		delete(f.boards, b.uid)
	}
	f.mu.Unlock()
	if isDropped && b.stopWatching != nil {
		b.stopWatching()
	}
	return isKept
}

// forget is for a board whose Node has gone.
func (f *Fleet) forget(ctx context.Context, b *board) error {
	if f.leave(b); f.isShared {
		if err := f.Store.ForgetAgent(ctx, string(b.uid)); err != nil {
			return err
		}
	}
	b.stopWatching()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.boards[b.uid] == b {
		delete(f.boards, b.uid)
	}
	if f.isShared { // its entries have stood for as long as its record did
		f.reviewEndpointsOf(b)
	}
	return nil
}

// leave takes a board out of its Endpoints for good.
func (f *Fleet) leave(b *board) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !b.isLeaving {
		b.isLeaving = true
		f.reviewEndpointsOf(b)
		f.revoke(b)
	}
}

func (f *Fleet) writeNode(ctx context.Context, b *board, now presence, r *report) error {
	unchanged := errors.New("the Node is as it should be")
	request := f.request(storedNodes, "", b.name)
	request.Subresource = "status" // which takes labels and annotations too
	_, err := f.Registry.Edit(sqlstore.AsKeeperOf(ctx, string(b.uid)), request, func(obj resources.Object) error {
		node := obj.(*corev1.Node)
		if node.UID != b.uid {
			return apierrors.NewNotFound(corev1.Resource(storedNodes), b.name)
		}
		if node.DeletionTimestamp != nil {
			f.leave(b)
			now, r = lost, nil
		}
		before := node.DeepCopy()
		if r != nil {
			r.applyTo(node)
		}
		if now == present || !strings.HasPrefix(node.Labels[nodeMark], joiningPrefix) {
			metav1.SetMetaDataLabel(&node.ObjectMeta, nodeMark, string(node.UID))
		}
		if now != awaited {
			f.setReady(node, now)
		}
		if equality.Semantic.DeepEqual(node, before) {
			return unchanged
		}
		return nil
	})
	if errors.Is(err, unchanged) {
		return nil
	}
	return err
}

func (r *report) applyTo(node *corev1.Node) {
	setOwnLabels(node, r.labels)
	status := &node.Status
	status.NodeInfo, status.Addresses = r.info, slices.Clone(r.addresses)
	for _, list := range []*corev1.ResourceList{&status.Capacity, &status.Allocatable} {
		amounts := r.capacity.DeepCopy()
		for name, amount := range *list {
			if !isOwnResource(name) {
				amounts[name] = amount
			}
		}
		*list = amounts
	}
}

func setOwnLabels(node *corev1.Node, labels map[string]string) {
	for key := range strings.SplitSeq(node.Annotations[ownLabelsMark], ",") {
		if access.MayLabel(key) {
			delete(node.Labels, key)
		}
	}
	for key, value := range labels {
		metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
	}
	if delete(node.Annotations, ownLabelsMark); len(labels) > 0 {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, ownLabelsMark, strings.Join(slices.Sorted(maps.Keys(labels)), ","))
	}
}

// setReady changes the condition only when its status is wrong. It has no time of a heartbeat, which would take writes to keep true.
func (f *Fleet) setReady(node *corev1.Node, now presence) {
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(f.Now())}
	switch now {
	case present:
		ready.Status, ready.Reason, ready.Message = corev1.ConditionTrue, "AgentConnected", "The agent is connected."
	case lost:
		ready.Reason, ready.Message = "AgentLost", "The agent has gone silent."
	case awaited:
		ready.Reason, ready.Message = "AgentAwaited", "The agent has yet to connect."
	}
	conditions := &node.Status.Conditions
	if i := slices.IndexFunc(*conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); i < 0 {
		*conditions = append(*conditions, ready)
	} else if (*conditions)[i].Status != ready.Status {
		(*conditions)[i] = ready
	}
}
