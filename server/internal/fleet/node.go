package fleet

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
)

const (
	// agentLabel holds the Node's own UID once the agent has reported, so that a copy of the Node is not mistaken for it.
	agentLabel = resources.ServerKeyPrefix + "agent"
	// joiningPrefix starts the value of agentLabel until then. The rest identifies the join that made the Node.
	joiningPrefix = "joining-"
	// agentLabelsAnnotation has the keys of the labels that came from the agent.
	agentLabelsAnnotation = resources.ServerKeyPrefix + "agent-labels"
)

// NewNode returns the Node of a board that is joining.
func NewNode(name, joinID string, labels map[string]string, now time.Time) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{agentLabel: joiningPrefix + joinID}}}
	setAgentLabels(node, labels)
	setReady(node, pending, now)
	return node
}

// IsFromJoin reports whether NewNode made the Node for a join, and its agent has yet to report.
func IsFromJoin(node *corev1.Node, joinID string) bool {
	return node.Labels[agentLabel] == joiningPrefix+joinID
}

func isManaged(node *corev1.Node) bool { return node.Labels[agentLabel] == string(node.UID) }

// updateNode makes a Node say what is known of its board. The report may be nil.
func updateNode(node *corev1.Node, state liveness, r *report, now time.Time) {
	if r != nil {
		r.applyTo(node)
	}
	if state == alive || !strings.HasPrefix(node.Labels[agentLabel], joiningPrefix) {
		metav1.SetMetaDataLabel(&node.ObjectMeta, agentLabel, string(node.UID))
	}
	if state != pending {
		setReady(node, state, now)
	}
}

func (r *report) applyTo(node *corev1.Node) {
	setAgentLabels(node, r.labels)
	status := &node.Status
	status.NodeInfo, status.Addresses = r.info, slices.Clone(r.addresses)
	for _, list := range []*corev1.ResourceList{&status.Capacity, &status.Allocatable} {
		amounts := r.capacity.DeepCopy()
		for name, amount := range *list {
			if !isReportedResource(name) {
				amounts[name] = amount
			}
		}
		*list = amounts
	}
}

func setAgentLabels(node *corev1.Node, labels map[string]string) {
	for key := range strings.SplitSeq(node.Annotations[agentLabelsAnnotation], ",") {
		if resources.NodeMaySetLabel(key) {
			delete(node.Labels, key)
		}
	}
	for key, value := range labels {
		metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
	}
	delete(node.Annotations, agentLabelsAnnotation)
	if len(labels) > 0 {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, agentLabelsAnnotation, strings.Join(slices.Sorted(maps.Keys(labels)), ","))
	}
}

// setReady changes the condition only when its status is wrong. It sets no heartbeat time, which would take writes to keep current.
func setReady(node *corev1.Node, state liveness, now time.Time) {
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(now)}
	switch state {
	case alive:
		ready.Status, ready.Reason, ready.Message = corev1.ConditionTrue, "AgentConnected", "The agent is connected."
	case lost:
		ready.Reason, ready.Message = "AgentLost", "The agent has gone silent."
	case pending:
		ready.Reason, ready.Message = "AgentAwaited", "The agent has yet to connect."
	}
	conditions := &node.Status.Conditions
	if i := slices.IndexFunc(*conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); i < 0 {
		*conditions = append(*conditions, ready)
	} else if (*conditions)[i].Status != ready.Status {
		(*conditions)[i] = ready
	}
}
