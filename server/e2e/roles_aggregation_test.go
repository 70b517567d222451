package e2e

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
)

// addPart creates a role with a label, and a rule for each resource.
func (c *cluster) addPart(name, label string, resources ...string) {
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{label: "true"}}}
	for _, resource := range resources {
		role.Rules = append(role.Rules, rbacv1.PolicyRule{Verbs: []string{"get"}, APIGroups: []string{"example.com"}, Resources: []string{resource}})
	}
	must(c.typed.rbac.ClusterRoles().Create(c.t.Context(), role, metav1.CreateOptions{}))
}

// addWhole creates a role that is labelled with its name, and has a selector for each of some labels.
func (c *cluster) addWhole(name string, labels ...string) {
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{name: "true"}}, AggregationRule: &rbacv1.AggregationRule{}}
	for _, label := range labels {
		role.AggregationRule.ClusterRoleSelectors = append(role.AggregationRule.ClusterRoleSelectors, metav1.LabelSelector{MatchLabels: map[string]string{label: "true"}})
	}
	must(c.typed.rbac.ClusterRoles().Create(c.t.Context(), role, metav1.CreateOptions{}))
}

func (c *cluster) partsIn(role string) (resources []string) {
	for _, rule := range c.readClusterRole(role).Rules {
		if slices.Contains(rule.APIGroups, "example.com") {
			resources = append(resources, rule.Resources...)
		}
	}
	return resources
}

func (c *cluster) awaitParts(role, want string) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%s has %q", role, want), func() bool { return strings.Join(c.partsIn(role), " ") == want })
}

func (c *cluster) awaitPartsInAnyOrder(want string, roles ...string) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%s have %q", roles, want), func() bool {
		return !slices.ContainsFunc(roles, func(role string) bool {
			return strings.Join(slices.Sorted(slices.Values(c.partsIn(role))), " ") != want
		})
	})
}

// awaitAggregation returns once the controller has been through every earlier change.
func (c *cluster) awaitAggregation() {
	c.addPart("zz-part", "zz-in", "mark")
	c.addWhole("zz-whole", "zz-in")
	c.awaitParts("zz-whole", "mark")
	c.remove(clusterRoles + "/zz-whole")
	c.remove(clusterRoles + "/zz-part")
}

func TestAggregatedRulesGoBySelectorThenNameAndFollowTheirParts(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.addWhole("outer", "inner", "outer")
	c.addWhole("inner", "first", "second")
	c.addPart("a", "second", "a", "shared")
	c.addPart("c", "first", "shared", "c")
	c.addPart("b", "first", "b")
	c.awaitParts("outer", "b shared c a")

	c.patch(clusterRoles+"/c", `{"metadata":{"labels":null}}`)
	c.awaitParts("outer", "b a shared")
	c.patch(clusterRoles+"/inner", `{"rules":[{"verbs":["get"],"apiGroups":["example.com"],"resources":["by-hand"]}]}`)
	c.awaitParts("inner", "b a shared")
	c.remove(clusterRoles + "/a")
	c.remove(clusterRoles + "/b")
	c.awaitParts("outer", "")
}

func TestACycleOfRolesLosesTheRulesOfAPartAndComesToRest(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	ring := []string{"x", "y", "z"}
	for i, name := range ring {
		c.addWhole(name, ring[(i+1)%len(ring)], "for-"+name)
		c.addPart("part-"+name, "for-"+name, name)
	}
	c.addWhole("beyond", "x")
	c.awaitPartsInAnyOrder("x y z", "x", "y", "z", "beyond")
	c.remove(clusterRoles + "/part-y")
	c.awaitPartsInAnyOrder("x z", "x", "y", "z", "beyond")

	reordered := c.readClusterRole("y")
	slices.Reverse(reordered.Rules)
	reordered = must(c.typed.rbac.ClusterRoles().Update(t.Context(), reordered, metav1.UpdateOptions{}))
	c.awaitAggregation()
	for _, role := range c.get(clusterRoles).Items {
		if role.revision() > must(strconv.ParseInt(reordered.ResourceVersion, 10, 64)) {
			t.Errorf("%s was written again", role.Metadata.Name)
		}
	}
}

func TestAggregationCanBeOffAndCatchesUp(t *testing.T) {
	t.Parallel()
	off := server.Config{DataDir: t.TempDir(), DisabledControllers: []string{"cluster-role-aggregation"}}
	c := start(t, off)
	c.addPart("widgets", "rbac.authorization.k8s.io/aggregate-to-view", "widgets")
	c.addWhole("mine", "rbac.authorization.k8s.io/aggregate-to-view")
	c.stop()
	c = start(t, off)
	equal(t, "rules added while off", len(c.partsIn("view"))+len(c.partsIn("mine")), 0)
	c.stop()

	c = start(t, server.Config{DataDir: off.DataDir})
	equal(t, "rules added to admin at the start", len(c.partsIn("admin")), 1)
	c.awaitParts("mine", "widgets")
}

func TestPermissionsCanBeWithdrawnFromAFullDatabase(t *testing.T) {
	t.Parallel()
	const inDefault = "/apis/rbac.authorization.k8s.io/v1/namespaces/default"
	c := startNoisy(t, server.Config{DataDir: t.TempDir(), MaxDatabaseBytes: 2 << 20})
	c.addPart("widgets", "rbac.authorization.k8s.io/aggregate-to-view", "widgets")
	c.create(inDefault+"/roles", `{"metadata":{"name":"r"},"rules":[{"verbs":["get"],"apiGroups":[""],"resources":["pods"]}]}`)
	c.awaitParts("admin", "widgets")
	c.fillToTheLimit()

	c.remove(clusterRoles + "/widgets")
	c.awaitParts("admin", "")
	c.patch(inDefault+"/roles/r", `{"rules":null}`)
	c.patch(clusterBindings+"/system:monitoring", `{"subjects":null}`)
	c.expect(http.StatusInsufficientStorage, http.MethodPatch, clusterBindings+"/system:monitoring", `{"subjects":[{"kind":"User","name":"u"}]}`, mergePatch)
}
