package pods

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/define"
)

func podColumns() []define.Column[*corev1.Pod] {
	type T = *corev1.Pod
	orNone := func(name, description string, cell func(T) string) define.Column[T] {
		return define.NewColumn(name, description, func(p T) string { return cmp.Or(cell(p), "<none>") }).Wide()
	}
	return []define.Column[T]{
		define.NameColumn[T](),
		define.NewColumn("Ready", "How many of its containers and sidecars are ready.", podReadiness),
		define.NewColumn("Status", "What the pod is doing, or what holds it up.", podStatus),
		define.NewTimeColumn("Restarts", "How often its containers have restarted, and when last.", podRestarts),
		define.AgeColumn[T](),
		orNone("IP", "Its first address.", func(p T) string { return p.Status.PodIP }),
		orNone("Node", "The node that it is bound to.", func(p T) string { return p.Spec.NodeName }),
		orNone("Nominated Node", "The node that is making room for it.", func(p T) string { return p.Status.NominatedNodeName }),
		orNone("Readiness Gates", "How many of its readiness gates are open.", podReadinessGates),
	}
}

func podRowConditions(p *corev1.Pod) []metav1.TableRowCondition {
	if !hasFinished(p) {
		return nil
	}
	return []metav1.TableRowCondition{{
		Type: metav1.RowCompleted, Status: metav1.ConditionTrue, Reason: string(p.Status.Phase), Message: "The pod will not run again.",
	}}
}

// initProgress is how far a pod has come with its init containers.
type initProgress struct {
	sidecars sets.Set[string]
	// reached is the init containers up to the one that the pod waits for, or all of them.
	reached []corev1.ContainerStatus
	// blockedBy describes that one, if there is one.
	blockedBy string
	// isDone is whether the regular containers have been started.
	isDone bool
}

func initProgressOf(p *corev1.Pod) initProgress {
	s := initProgress{sidecars: sidecarNames(p), reached: p.Status.InitContainerStatuses, isDone: true}
	for i := range s.reached {
		c := &s.reached[i]
		if hasSucceeded(c) || s.isStartedSidecar(c) {
			continue
		}
		switch waiting := c.State.Waiting; {
		case c.State.Terminated != nil:
			s.blockedBy = terminationReason(c.State.Terminated)
		case waiting != nil && waiting.Reason != "" && waiting.Reason != "PodInitializing":
			s.blockedBy = waiting.Reason
		default:
			s.blockedBy = fmt.Sprintf("%d/%d", i, len(p.Spec.InitContainers))
		}
		s.reached = s.reached[:i+1]
		s.isDone = firstConditions(p)[corev1.PodInitialized] == corev1.ConditionTrue
		break
	}
	return s
}

func (s *initProgress) isStartedSidecar(c *corev1.ContainerStatus) bool {
	return s.sidecars.Has(c.Name) && ptr.Deref(c.Started, false)
}

func hasSucceeded(c *corev1.ContainerStatus) bool {
	return c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
}

func isServing(c corev1.ContainerStatus) bool {
	return c.Ready && c.State.Running != nil && whyNotRunning(&c) == ""
}

func whyNotRunning(c *corev1.ContainerStatus) string {
	switch state := c.State; {
	case state.Waiting != nil && state.Waiting.Reason != "":
		return state.Waiting.Reason
	case state.Terminated != nil:
		return terminationReason(state.Terminated)
	}
	return ""
}

func terminationReason(end *corev1.ContainerStateTerminated) string {
	if end.Signal != 0 {
		return cmp.Or(end.Reason, fmt.Sprintf("Signal:%d", end.Signal))
	}
	return cmp.Or(end.Reason, fmt.Sprintf("ExitCode:%d", end.ExitCode))
}

// IsReady reports whether a pod's Ready condition is true.
func IsReady(p *corev1.Pod) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func podReadiness(p *corev1.Pod) string {
	s, ready := initProgressOf(p), 0
	for _, c := range s.reached {
		if c.Ready && s.isStartedSidecar(&c) && !hasSucceeded(&c) {
			ready++
		}
	}
	for _, c := range p.Status.ContainerStatuses {
		if s.isDone && isServing(c) {
			ready++
		}
	}
	return fmt.Sprintf("%d/%d", ready, len(p.Spec.Containers)+len(s.sidecars))
}

func podStatus(p *corev1.Pod) string {
	switch deleted := p.DeletionTimestamp != nil; {
	case deleted && p.Status.Reason == "NodeLost":
		return "Unknown"
	case deleted && !hasFinished(p):
		return "Terminating"
	}
	status := cmp.Or(p.Status.Reason, string(p.Status.Phase))
	if slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonSchedulingGated
	}) {
		status = corev1.PodReasonSchedulingGated
	}
	s := initProgressOf(p)
	if s.blockedBy != "" {
		status = "Init:" + s.blockedBy
	}
	if s.isDone {
		return statusOfContainers(p, status)
	}
	return status
}

// statusOfContainers gives the reason of the first container that has stopped, unless that one simply completed while another serves.
func statusOfContainers(p *corev1.Pod, otherwise string) string {
	var stopped string
	for _, c := range p.Status.ContainerStatuses {
		stopped = cmp.Or(stopped, whyNotRunning(&c))
	}
	switch status := cmp.Or(stopped, otherwise); {
	case status != "Completed" || !slices.ContainsFunc(p.Status.ContainerStatuses, isServing):
		return status
	case IsReady(p):
		return "Running"
	}
	return "NotReady"
}

// podRestarts counts the init containers while they run, and after that only what still runs.
func podRestarts(p *corev1.Pod, now time.Time) string {
	s := initProgressOf(p)
	counted := s.reached
	if s.isDone {
		counted = slices.DeleteFunc(slices.Clone(counted), func(c corev1.ContainerStatus) bool { return !s.sidecars.Has(c.Name) })
		counted = append(counted, p.Status.ContainerStatuses...)
	}
	var restarts int64
	var last time.Time
	for _, c := range counted {
		restarts += int64(c.RestartCount)
		if end := c.LastTerminationState.Terminated; end != nil && end.FinishedAt.After(last) {
			last = end.FinishedAt.Time
		}
	}
	if restarts == 0 || last.IsZero() {
		return strconv.FormatInt(restarts, 10)
	}
	return fmt.Sprintf("%d (%s ago)", restarts, define.Age(last, now))
}

func podReadinessGates(p *corev1.Pod) string {
	if len(p.Spec.ReadinessGates) == 0 {
		return ""
	}
	first, open := firstConditions(p), 0
	for _, gate := range p.Spec.ReadinessGates {
		if first[gate.ConditionType] == corev1.ConditionTrue {
			open++
		}
	}
	return fmt.Sprintf("%d/%d", open, len(p.Spec.ReadinessGates))
}

// firstConditions returns the status of the first condition of each type.
func firstConditions(p *corev1.Pod) map[corev1.PodConditionType]corev1.ConditionStatus {
	first := map[corev1.PodConditionType]corev1.ConditionStatus{}
	for _, condition := range slices.Backward(p.Status.Conditions) {
		first[condition.Type] = condition.Status
	}
	return first
}
