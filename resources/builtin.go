package resources

import (
	"slices"

	"github.com/coracle/coracle/resources/internal/admissionregistration"
	"github.com/coracle/coracle/resources/internal/apiextensions"
	"github.com/coracle/coracle/resources/internal/apps"
	"github.com/coracle/coracle/resources/internal/autoscaling"
	"github.com/coracle/coracle/resources/internal/batch"
	"github.com/coracle/coracle/resources/internal/coordination"
	"github.com/coracle/coracle/resources/internal/core"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/discovery"
	"github.com/coracle/coracle/resources/internal/events"
	"github.com/coracle/coracle/resources/internal/extensions"
	"github.com/coracle/coracle/resources/internal/networking"
	"github.com/coracle/coracle/resources/internal/own"
	"github.com/coracle/coracle/resources/internal/podsecurity"
	"github.com/coracle/coracle/resources/internal/policy"
	"github.com/coracle/coracle/resources/internal/rbac"
	"github.com/coracle/coracle/resources/internal/review"
	"github.com/coracle/coracle/resources/internal/storage"
)

// ServiceRanges are what the addresses and node ports of Services are allocated from.
type ServiceRanges = core.ServiceRanges

// Token is a named bearer token.
type Token = own.Token

// TokenSpec says who the bearer of a Token is.
type TokenSpec = own.TokenSpec

// TokenStatus says when a Token expires.
type TokenStatus = own.TokenStatus

// TokenJoin makes a Token one that boards join with.
type TokenJoin = own.TokenJoin

// TokenAgent binds a Token to a Node.
type TokenAgent = own.TokenAgent

// CertificateRevocation has some client certificates refused.
type CertificateRevocation = own.CertificateRevocation

// BuiltIn returns the built-in resources. Each switch turns a version such as "batch/v1",
// or a resource such as "batch/v1/jobs", on or off. One that names nothing known is an error.
func BuiltIn(ranges ServiceRanges, switches map[string]bool) (*Catalog, error) {
	var classes []class
	isBuiltIn := func(group string) bool {
		return slices.ContainsFunc(classes, func(c class) bool { return c.hasGroup(group) })
	}
	classes = []class{
		stored(core.ConfigMaps()),
		stored(core.Endpoints()),
		stored(core.Events()).alsoAs(events.Events()),
		stored(core.Namespaces()),
		stored(core.Nodes()).alsoAs(core.Minions()).connecting(core.NodeProxy()),
		stored(core.PersistentVolumeClaims()),
		stored(core.PersistentVolumes()),
		stored(core.Pods()).acting(core.PodBinding(), policy.Eviction()).connecting(core.PodLog()),
		stored(apps.ReplicationControllers()),
		stored(core.Secrets()),
		stored(core.ServiceAccounts()).answering(review.TokenRequests()),
		stored(core.Services(ranges)).connecting(core.ServiceProxy()),

		stored(apps.ControllerRevisions()),
		stored(apps.DaemonSets()).alsoAs(extensions.DaemonSets()),
		stored(apps.Deployments()).alsoAs(extensions.Deployments()).acting(apps.Rollback()),
		stored(apps.ReplicaSets()).alsoAs(extensions.ReplicaSets()),
		stored(apps.StatefulSets()),
		stored(autoscaling.HorizontalPodAutoscalers()).alsoAs(autoscaling.V1()),
		stored(batch.CronJobs()),
		stored(batch.Jobs()),
		stored(networking.IngressClasses()),
		stored(networking.Ingresses()).alsoAs(extensions.Ingresses()),
		stored(networking.NetworkPolicies()).alsoAs(extensions.NetworkPolicies()),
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
		stored(apiextensions.CustomResourceDefinitions(isBuiltIn)),

		asked(review.SelfSubjectReviews()),
		asked(review.TokenReviews()),
		asked(review.LocalSubjectAccessReviews()),
		asked(review.SelfSubjectAccessReviews()),
		asked(review.SelfSubjectRulesReviews()),
		asked(review.SubjectAccessReviews()),
		stored(own.CertificateRevocations()),
		stored(own.Tokens()),
	}
	security := podsecurity.New()
	for _, class := range classes {
		security.Guard(class.definition)
	}
	return newCatalog(classes, switches)
}

func stored(definition *define.Erased) class { return class{definition: definition} }

func asked(question *define.Erased) class { return class{definition: question, isQuestion: true} }

func (c class) answering(questions ...*define.Erased) class {
	c.questions = questions
	return c
}

func (c class) alsoAs(equivalents ...*define.ErasedEquivalent) class {
	c.equivalents = equivalents
	return c
}

func (c class) acting(actions ...*define.Action) class {
	c.actions = actions
	return c
}

func (c class) connecting(connections ...*define.Connection) class {
	c.connections = connections
	return c
}

func (c class) hasGroup(group string) bool {
	return c.definition.GroupVersion.Group == group ||
		slices.ContainsFunc(c.equivalents, func(e *define.ErasedEquivalent) bool { return e.GroupVersion.Group == group })
}
