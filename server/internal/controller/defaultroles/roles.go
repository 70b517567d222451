package defaultroles

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	readVerbs  = "get list watch"
	writeVerbs = "create delete deletecollection patch update"
	allVerbs   = "create delete deletecollection get list patch update watch"

	// The labels that make a ClusterRole a part of another.
	toAdmin  = rbacv1.GroupName + "/aggregate-to-admin"
	toEdit   = rbacv1.GroupName + "/aggregate-to-edit"
	toView   = rbacv1.GroupName + "/aggregate-to-view"
	toViewer = "coracle/aggregate-to-viewer"
)

// defaultRoles grant what Kubernetes' roles of the same names do. That includes resources that are not served,
// because nobody can grant what they do not hold, and charts' Roles name them.
func defaultRoles() []*rbacv1.ClusterRole {
	const probes = "/healthz /livez /readyz"
	return []*rbacv1.ClusterRole{
		defaultRole("cluster-admin", allow("*", "*", "*"), allowURLs("*", "*")),
		aggregated("admin", toAdmin),
		partOf(toAdmin, aggregated("edit", toEdit)),
		partOf(toEdit, aggregated("view", toView)),
		partOf(toAdmin, defaultRole("system:aggregate-to-admin",
			allow("create", "authorization.k8s.io", "localsubjectaccessreviews"),
			allow(allVerbs, rbacv1.GroupName, "rolebindings roles"))),
		partOf(toEdit, defaultRole("system:aggregate-to-edit", editRules()...)),
		partOf(toView, defaultRole("system:aggregate-to-view", viewRules()...)),
		defaultRole("system:auth-delegator",
			allow("create", "authentication.k8s.io", "tokenreviews"),
			allow("create", "authorization.k8s.io", "subjectaccessreviews")),
		defaultRole("system:basic-user",
			allow("create", "authentication.k8s.io", "selfsubjectreviews"),
			allow("create", "authorization.k8s.io", "selfsubjectaccessreviews selfsubjectrulesreviews")),
		defaultRole("system:discovery", allowURLs("get", probes+" /api /api/* /apis /apis/* /openapi /openapi/* /version /version/")),
		defaultRole("system:monitoring",
			allowURLs("get", probes+" /healthz/* /livez/* /readyz/* /metrics /metrics/slis"),
			allow("get", "", "nodes/metrics")),
		defaultRole("system:public-info-viewer", allowURLs("get", probes+" /version /version/")),

		// Each subscription on that socket needs a right of its own.
		defaultRole("coracle:watch-socket", allowURLs("get", "/watch")),
		aggregated("coracle:viewer", toView, toViewer),
		partOf(toViewer, defaultRole("coracle:aggregate-to-viewer",
			allow(readVerbs, "", withStatus("nodes persistentvolumes")),
			allow(readVerbs, "events.k8s.io", "events"))),
	}
}

func viewRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		allow(readVerbs, "", "bindings configmaps endpoints events limitranges serviceaccounts pods/log replicationcontrollers/scale",
			withStatus("namespaces persistentvolumeclaims pods replicationcontrollers resourcequotas services")),
		allow(readVerbs, "apps", "controllerrevisions deployments/scale replicasets/scale statefulsets/scale",
			withStatus("daemonsets deployments replicasets statefulsets")),
		allow(readVerbs, "autoscaling", withStatus("horizontalpodautoscalers")),
		allow(readVerbs, "batch", withStatus("cronjobs jobs")),
		allow(readVerbs, "discovery.k8s.io", "endpointslices"),
		allow(readVerbs, "extensions", "networkpolicies deployments/scale replicasets/scale replicationcontrollers/scale",
			withStatus("daemonsets deployments ingresses replicasets")),
		allow(readVerbs, "networking.k8s.io", "networkpolicies", withStatus("ingresses")),
		allow(readVerbs, "policy", withStatus("poddisruptionbudgets")),
		allow(readVerbs, "resource.k8s.io", "resourceclaimtemplates", withStatus("resourceclaims")),
	}
}

// editRules leave out Endpoints and EndpointSlices, with which one could point a Service at any address.
func editRules() []rbacv1.PolicyRule {
	const workloads = "daemonsets deployments deployments/rollback deployments/scale replicasets replicasets/scale"
	return []rbacv1.PolicyRule{
		allow(allVerbs, "", "secrets pods/attach pods/exec pods/portforward pods/proxy services/proxy"),
		allow(writeVerbs, "", "configmaps events persistentvolumeclaims pods serviceaccounts services",
			"replicationcontrollers replicationcontrollers/scale"),
		allow("create", "", "pods/eviction serviceaccounts/token"),
		allow("impersonate", "", "serviceaccounts"),
		allow(writeVerbs, "apps", workloads, "statefulsets statefulsets/scale"),
		allow(writeVerbs, "autoscaling", "horizontalpodautoscalers"),
		allow(writeVerbs, "batch", "cronjobs jobs"),
		allow(allVerbs, "coordination.k8s.io", "leases"),
		allow(writeVerbs, "extensions", workloads, "ingresses networkpolicies replicationcontrollers/scale"),
		allow(writeVerbs, "networking.k8s.io", "ingresses networkpolicies"),
		allow(writeVerbs, "policy", "poddisruptionbudgets"),
		allow(writeVerbs, "resource.k8s.io", "resourceclaims resourceclaimtemplates"),
	}
}

func defaultBindings() []*rbacv1.ClusterRoleBinding {
	const authenticated = "system:authenticated"
	return []*rbacv1.ClusterRoleBinding{
		defaultBinding("cluster-admin", "system:masters"),
		defaultBinding("coracle:watch-socket", authenticated),
		defaultBinding("system:basic-user", authenticated),
		defaultBinding("system:discovery", authenticated),
		defaultBinding("system:monitoring", "system:monitoring"),
		defaultBinding("system:public-info-viewer", authenticated, "system:unauthenticated"),
	}
}

func defaultMetadata(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:        name,
		Labels:      map[string]string{"kubernetes.io/bootstrapping": "rbac-defaults"},
		Annotations: map[string]string{rbacv1.AutoUpdateAnnotationKey: "true"},
	}
}

func defaultRole(name string, rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{ObjectMeta: defaultMetadata(name), Rules: rules}
}

func aggregated(name string, labels ...string) *rbacv1.ClusterRole {
	rule := new(rbacv1.AggregationRule)
	for _, label := range labels {
		rule.ClusterRoleSelectors = append(rule.ClusterRoleSelectors, metav1.LabelSelector{MatchLabels: map[string]string{label: "true"}})
	}
	return &rbacv1.ClusterRole{ObjectMeta: defaultMetadata(name), AggregationRule: rule}
}

func partOf(label string, role *rbacv1.ClusterRole) *rbacv1.ClusterRole {
	role.Labels[label] = "true"
	return role
}

func defaultBinding(role string, groups ...string) *rbacv1.ClusterRoleBinding {
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: defaultMetadata(role),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
	}
	for _, group := range groups {
		binding.Subjects = append(binding.Subjects, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group})
	}
	return binding
}

func allow(verbs, group string, resources ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: sortedWords(verbs), APIGroups: []string{group}, Resources: sortedWords(resources...)}
}

func allowURLs(verbs, urls string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: sortedWords(verbs), NonResourceURLs: sortedWords(urls)}
}

func withStatus(resources string) string {
	return resources + " " + strings.ReplaceAll(resources, " ", "/status ") + "/status"
}

func sortedWords(texts ...string) []string {
	return slices.Sorted(strings.FieldsSeq(strings.Join(texts, " ")))
}
