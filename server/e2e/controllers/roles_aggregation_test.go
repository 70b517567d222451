package controllers

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// addSourceRole creates a role with a label, and a rule for each resource.
func addSourceRole(c *e2e.Cluster, name, label string, resources ...string) {
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{label: "true"}}}
	for _, resource := range resources {
		role.Rules = append(role.Rules, rbacv1.PolicyRule{
			Verbs: []string{"get"}, APIGroups: []string{"example.com"}, Resources: []string{resource},
		})
	}
	e2e.Must(c.Typed.RBAC.ClusterRoles().Create(c.T.Context(), role, metav1.CreateOptions{}))
}

// addAggregatedRole creates a role that is labelled with its name, and has a selector for each of some labels.
func addAggregatedRole(c *e2e.Cluster, name string, labels ...string) {
	role := &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{name: "true"}}, AggregationRule: &rbacv1.AggregationRule{},
	}
	for _, label := range labels {
		role.AggregationRule.ClusterRoleSelectors = append(role.AggregationRule.ClusterRoleSelectors, metav1.LabelSelector{
			MatchLabels: map[string]string{label: "true"},
		})
	}
	e2e.Must(c.Typed.RBAC.ClusterRoles().Create(c.T.Context(), role, metav1.CreateOptions{}))
}

func resourcesIn(c *e2e.Cluster, role string) (resources []string) {
	for _, rule := range c.ReadClusterRole(role).Rules {
		if slices.Contains(rule.APIGroups, "example.com") {
			resources = append(resources, rule.Resources...)
		}
	}
	return resources
}

func awaitResources(c *e2e.Cluster, role, want string) {
	c.T.Helper()
	e2e.Eventually(c.T, fmt.Sprintf("%s has %q", role, want), func() bool { return strings.Join(resourcesIn(c, role), " ") == want })
}

func awaitResourcesInAnyOrder(c *e2e.Cluster, want string, roles ...string) {
	c.T.Helper()
	e2e.Eventually(c.T, fmt.Sprintf("%s have %q", roles, want), func() bool {
		return !slices.ContainsFunc(roles, func(role string) bool {
			return strings.Join(slices.Sorted(slices.Values(resourcesIn(c, role))), " ") != want
		})
	})
}

// awaitAggregation returns once the controller has been through every earlier change.
func awaitAggregation(c *e2e.Cluster) {
	addSourceRole(c, "zz-part", "zz-in", "mark")
	addAggregatedRole(c, "zz-whole", "zz-in")
	awaitResources(c, "zz-whole", "mark")
	c.Delete(e2e.ClusterRoles + "/zz-whole")
	c.Delete(e2e.ClusterRoles + "/zz-part")
}

func TestAggregatedRulesGoBySelectorThenNameAndFollowTheirParts(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	addAggregatedRole(c, "outer", "inner", "outer")
	addAggregatedRole(c, "inner", "first", "second")
	addSourceRole(c, "a", "second", "a", "shared")
	addSourceRole(c, "c", "first", "shared", "c")
	addSourceRole(c, "b", "first", "b")
	awaitResources(c, "outer", "b shared c a")

	c.Patch(e2e.ClusterRoles+"/c", `{"metadata":{"labels":null}}`)
	awaitResources(c, "outer", "b a shared")
	c.Patch(e2e.ClusterRoles+"/inner", `{"rules":[{"verbs":["get"],"apiGroups":["example.com"],"resources":["by-hand"]}]}`)
	awaitResources(c, "inner", "b a shared")
	c.Delete(e2e.ClusterRoles + "/a")
	c.Delete(e2e.ClusterRoles + "/b")
	awaitResources(c, "outer", "")
}

func TestACycleOfRolesLosesTheRulesOfAPartAndComesToRest(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	ring := []string{"x", "y", "z"}
	for i, name := range ring {
		addAggregatedRole(c, name, ring[(i+1)%len(ring)], "for-"+name)
		addSourceRole(c, "part-"+name, "for-"+name, name)
	}
	addAggregatedRole(c, "beyond", "x")
	awaitResourcesInAnyOrder(c, "x y z", "x", "y", "z", "beyond")
	c.Delete(e2e.ClusterRoles + "/part-y")
	awaitResourcesInAnyOrder(c, "x z", "x", "y", "z", "beyond")

	reordered := c.ReadClusterRole("y")
	slices.Reverse(reordered.Rules)
	reordered = e2e.Must(c.Typed.RBAC.ClusterRoles().Update(t.Context(), reordered, metav1.UpdateOptions{}))
	awaitAggregation(c)
	for _, role := range c.Get(e2e.ClusterRoles).Items {
		if role.Revision() > e2e.Must(strconv.ParseInt(reordered.ResourceVersion, 10, 64)) {
			t.Errorf("%s was written again", role.Metadata.Name)
		}
	}
}

func TestAggregationCanBeOffAndCatchesUp(t *testing.T) {
	t.Parallel()
	off := server.Config{DataDir: t.TempDir(), DisabledControllers: []string{"cluster-role-aggregation"}}
	c := e2e.Start(t, off)
	addSourceRole(c, "widgets", "rbac.authorization.k8s.io/aggregate-to-view", "widgets")
	addAggregatedRole(c, "mine", "rbac.authorization.k8s.io/aggregate-to-view")
	c.Stop()
	c = e2e.Start(t, off)
	e2e.Equal(t, "rules added while off", len(resourcesIn(c, "view"))+len(resourcesIn(c, "mine")), 0)
	c.Stop()

	c = e2e.Start(t, server.Config{DataDir: off.DataDir})
	e2e.Equal(t, "rules added to admin at the start", len(resourcesIn(c, "admin")), 1)
	awaitResources(c, "mine", "widgets")
}

func TestPermissionsCanBeWithdrawnFromAFullDatabase(t *testing.T) {
	t.Parallel()
	const inDefault = "/apis/rbac.authorization.k8s.io/v1/namespaces/default"
	c := e2e.StartIgnoringLogs(t, server.Config{DataDir: t.TempDir(), MaxDatabaseBytes: 2 << 20})
	addSourceRole(c, "widgets", "rbac.authorization.k8s.io/aggregate-to-view", "widgets")
	c.Create(inDefault+"/roles", `{"metadata":{"name":"r"},"rules":[{"verbs":["get"],"apiGroups":[""],"resources":["pods"]}]}`)
	awaitResources(c, "admin", "widgets")
	c.FillToTheLimit()

	c.Delete(e2e.ClusterRoles + "/widgets")
	awaitResources(c, "admin", "")
	c.Patch(inDefault+"/roles/r", `{"rules":null}`)
	c.Patch(e2e.ClusterRoleBindings+"/system:monitoring", `{"subjects":null}`)
	c.Expect(http.StatusInsufficientStorage, http.MethodPatch, e2e.ClusterRoleBindings+"/system:monitoring",
		`{"subjects":[{"kind":"User","name":"u"}]}`, e2e.MergePatch)
}
