package resources

import (
	"slices"
	"time"

	"github.com/coracle/coracle/resources/internal/admissionregistration"
	"github.com/coracle/coracle/resources/internal/apiextensions"
	"github.com/coracle/coracle/resources/internal/apps"
	"github.com/coracle/coracle/resources/internal/autoscaling"
	"github.com/coracle/coracle/resources/internal/batch"
	"github.com/coracle/coracle/resources/internal/coordination"
	"github.com/coracle/coracle/resources/internal/coraclev1"
	"github.com/coracle/coracle/resources/internal/core"
	"github.com/coracle/coracle/resources/internal/core/connect"
	"github.com/coracle/coracle/resources/internal/core/nodes"
	"github.com/coracle/coracle/resources/internal/core/pods"
	"github.com/coracle/coracle/resources/internal/core/services"
	"github.com/coracle/coracle/resources/internal/core/volumes"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/discovery"
	"github.com/coracle/coracle/resources/internal/events"
	"github.com/coracle/coracle/resources/internal/extensions"
	"github.com/coracle/coracle/resources/internal/networking"
	"github.com/coracle/coracle/resources/internal/policy"
	"github.com/coracle/coracle/resources/internal/rbac"
	"github.com/coracle/coracle/resources/internal/representation"
	"github.com/coracle/coracle/resources/internal/review"
	"github.com/coracle/coracle/resources/internal/storage"
)

// builtIn is one kind of built-in object, with all its names and subresources.
type builtIn struct {
	rules       *define.Erased
	equivalents []*define.ErasedEquivalent
	actions     []*define.Action
	connections []*define.Connection
	// reviews are subresources that are answered and never stored.
	reviews []*define.Erased
	// isReview is set if the kind itself is one of those, and so has no objects.
	isReview bool
}

// builtIns returns the built-in kinds, in the order of discovery.
func builtIns(ranges ServiceRanges) []builtIn {
	var all []builtIn
	isBuiltInGroup := func(group string) bool {
		return slices.ContainsFunc(all, func(b builtIn) bool { return b.hasGroup(group) })
	}
	all = []builtIn{
		stored(core.ConfigMaps()),
		stored(services.Endpoints()),
		stored(core.Events()).withEquivalents(events.Events()),
		stored(core.Namespaces()),
		stored(nodes.Nodes()).withEquivalents(nodes.Minions()).withConnections(connect.NodeProxy()),
		stored(volumes.PersistentVolumeClaims()),
		stored(volumes.PersistentVolumes()),
		stored(pods.Pods()).withActions(pods.Binding(), policy.Eviction()).withConnections(connect.PodLog()),
		stored(apps.ReplicationControllers()),
		stored(core.Secrets()),
		stored(core.ServiceAccounts()).withReviews(review.TokenRequests()),
		stored(services.Services(ranges)).withConnections(connect.ServiceProxy()),
		stored(apps.ControllerRevisions()),
		stored(apps.DaemonSets()).withEquivalents(extensions.DaemonSets()),
		stored(apps.Deployments()).withEquivalents(extensions.Deployments()).withActions(apps.Rollback()),
		stored(apps.ReplicaSets()).withEquivalents(extensions.ReplicaSets()),
		stored(apps.StatefulSets()),
		stored(autoscaling.HorizontalPodAutoscalers()).withEquivalents(autoscaling.V1()),
		stored(batch.CronJobs()),
		stored(batch.Jobs()),
		stored(networking.IngressClasses()),
		stored(networking.Ingresses()).withEquivalents(extensions.Ingresses()),
		stored(networking.NetworkPolicies()).withEquivalents(extensions.NetworkPolicies()),
		stored(policy.PodDisruptionBudgets()),
		stored(rbac.ClusterRoleBindings()),
		stored(rbac.ClusterRoles()),
		stored(rbac.RoleBindings()),
		stored(rbac.Roles()),
		stored(storage.CSIDrivers()),
		stored(storage.CSINodes()),
		stored(storage.CSIStorageCapacities()),
		stored(storage.StorageClasses()),
		stored(storage.VolumeAttachments()),
		stored(coordination.Leases()),
		stored(discovery.EndpointSlices()),
		stored(admissionregistration.MutatingConfigurations()),
		stored(admissionregistration.ValidatingConfigurations()),
		stored(apiextensions.CustomResourceDefinitions(isBuiltInGroup)),
		reviewKind(review.SelfSubjectReviews()),
		reviewKind(review.TokenReviews()),
		reviewKind(review.LocalSubjectAccessReviews()),
		reviewKind(review.SelfSubjectAccessReviews()),
		reviewKind(review.SelfSubjectRulesReviews()),
		reviewKind(review.SubjectAccessReviews()),
		stored(coraclev1.CertificateRevocations()),
		stored(coraclev1.Tokens()),
	}
	return all
}

func stored(rules *define.Erased) builtIn { return builtIn{rules: rules} }

func reviewKind(rules *define.Erased) builtIn { return builtIn{rules: rules, isReview: true} }

func (b builtIn) withEquivalents(equivalents ...*define.ErasedEquivalent) builtIn {
	b.equivalents = equivalents
	return b
}

func (b builtIn) withActions(actions ...*define.Action) builtIn {
	b.actions = actions
	return b
}

func (b builtIn) withConnections(connections ...*define.Connection) builtIn {
	b.connections = connections
	return b
}

func (b builtIn) withReviews(reviews ...*define.Erased) builtIn {
	b.reviews = reviews
	return b
}

func (b builtIn) hasGroup(group string) bool {
	return b.rules.GroupVersion.Group == group ||
		slices.ContainsFunc(b.equivalents, func(e *define.ErasedEquivalent) bool { return e.GroupVersion.Group == group })
}

// resources returns a resource for each name, the stored one first.
func (b builtIn) resources(now func() time.Time) []*Resource {
	all := []*Resource{newResource(b.rules, representation.New(b.rules, now))}
	if b.isReview {
		all[0].endpoints = map[string]*endpoint{"": reviewEndpoint(b.rules, now)}
		return all
	}
	for _, equivalent := range b.equivalents {
		all = append(all, all[0].asEquivalent(equivalent))
	}
	addEndpoints(all, now)
	for _, r := range all {
		r.addBuiltInSubresources(b, now)
	}
	return all
}
