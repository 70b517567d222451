package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/server"
)

func (c *cluster) readClusterRole(name string) *rbacv1.ClusterRole {
	return must(c.typed.rbac.ClusterRoles().Get(c.t.Context(), name, metav1.GetOptions{}))
}

// gatherRules stands in for the controller manager, which the recorded kube-apiserver does not have.
func (c *cluster) gatherRules(role *rbacv1.ClusterRole) (rules []rbacv1.PolicyRule) {
	if role.AggregationRule == nil {
		return role.Rules
	}
	for _, selector := range role.AggregationRule.ClusterRoleSelectors {
		for _, part := range must(c.typed.rbac.ClusterRoles().List(c.t.Context(), metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&selector)})).Items {
			rules = append(rules, c.gatherRules(&part)...)
		}
	}
	return rules
}

// describeRoles says what roles allow and to whom, in lines that do not depend on how the rules are grouped.
func (c *cluster) describeRoles(names ...string) (lines []string) {
	bindings := must(c.typed.rbac.ClusterRoleBindings().List(c.t.Context(), metav1.ListOptions{})).Items
	for _, name := range names {
		role := c.readClusterRole(name)
		if *record != "" {
			role.Rules = c.gatherRules(role)
		}
		lines = append(lines, fmt.Sprintf("%s has %v %v %s", name, role.Labels, role.Annotations, must(json.Marshal(role.AggregationRule))))
		for _, binding := range bindings {
			if binding.RoleRef.Name == name {
				lines = append(lines, fmt.Sprintf("%s is bound by %s %v %v to %s", name, binding.Name, binding.Labels, binding.Annotations, must(json.Marshal(binding.Subjects))))
			}
		}
		verbs := map[string]sets.Set[string]{}
		for _, rule := range role.Rules {
			targets := slices.Clone(rule.NonResourceURLs)
			for _, group := range rule.APIGroups {
				for _, resource := range rule.Resources {
					targets = append(targets, strings.Join(append([]string{group + ":" + resource}, rule.ResourceNames...), " "))
				}
			}
			for _, target := range targets {
				verbs[target] = sets.New(rule.Verbs...).Union(verbs[target])
			}
		}
		for _, target := range slices.Sorted(maps.Keys(verbs)) {
			lines = append(lines, fmt.Sprint(name, " ", target, " ", sets.List(verbs[target])))
		}
	}
	return lines
}

func (c *cluster) clusterRoleNames() (names []string) {
	for _, role := range c.get(clusterRoles).Items {
		names = append(names, role.Metadata.Name)
	}
	return names
}

func sameLines(t *testing.T, got, want []string) {
	t.Helper()
	if difference := onlyIn("missing", want, got) + onlyIn("extra", got, want); difference != "" {
		t.Error(difference)
	}
}

// The controllers are off here, so the aggregated rules are those that the start wrote.
func TestDefaultRolesMatchKubeAPIServer(t *testing.T) {
	t.Parallel()
	eachRecording(t, "testdata/reference/*.roles", func(t *testing.T, c *cluster, file, answersFile string) {
		if *record != "" {
			lines := c.describeRoles(strings.Fields(string(must(os.ReadFile(file))))...)
			check(t, os.WriteFile(answersFile, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
			return
		}
		shared := slices.DeleteFunc(c.clusterRoleNames(), func(name string) bool { return strings.HasPrefix(name, "coracle:") })
		sameLines(t, c.describeRoles(shared...), strings.Split(strings.TrimSpace(string(must(os.ReadFile(answersFile)))), "\n"))
	})
}

func TestAStartPutsBackWhatTheDefaultRolesLack(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := start(t, config)
	names := c.clusterRoleNames()
	want := c.describeRoles(names...)
	c.remove(clusterRoles + "/system:aggregate-to-view")
	c.remove(clusterRoles + "/admin")
	c.patch(clusterRoles+"/edit", `{"metadata":{"labels":null,"annotations":null},"aggregationRule":null,"rules":[]}`)
	c.patch(clusterRoles+"/system:discovery", `{"rules":[{"verbs":["get"],"nonResourceURLs":["/api"]}]}`)
	c.patch(clusterRoles+"/system:basic-user", `{"aggregationRule":{"clusterRoleSelectors":[{"matchLabels":{"a":"b"}}]}}`)
	c.remove(clusterBindings + "/system:basic-user")
	c.patch(clusterBindings+"/system:public-info-viewer", `{"metadata":{"labels":null},"subjects":[{"kind":"Group","name":"system:authenticated"}]}`)
	c.remove(clusterBindings + "/system:discovery")
	c.create(clusterBindings, `{"metadata":{"name":"system:discovery"},"roleRef":{"kind":"ClusterRole","name":"view"},"subjects":[{"kind":"User","name":"u"}]}`)
	c.stop()

	c = start(t, config)
	sameLines(t, c.describeRoles(names...), want)
}

func TestAStartLeavesAdditionsAndOptedOutDefaultsAlone(t *testing.T) {
	t.Parallel()
	const optOut = `"metadata":{"annotations":{"rbac.authorization.kubernetes.io/autoupdate":"false"}}`
	config := server.Config{DataDir: t.TempDir()}
	c := start(t, config)
	c.patch(clusterRoles+"/system:monitoring", `{`+optOut+`,"rules":null}`)
	c.patch(clusterBindings+"/system:public-info-viewer", `{`+optOut+`,"subjects":null}`)
	c.patch(clusterRoles+"/system:discovery", `{"rules":[{"verbs":["get"],"nonResourceURLs":["*"]}]}`)
	c.patch(clusterRoles+"/view", `{"aggregationRule":{"clusterRoleSelectors":[{"matchLabels":{"a":"b"}},{"matchLabels":{"rbac.authorization.k8s.io/aggregate-to-view":"true"}}]}}`)
	last := c.patch(clusterBindings+"/system:monitoring",
		`{"metadata":{"labels":{"kubernetes.io/bootstrapping":"mine"}},"subjects":[{"kind":"User","name":"u"},{"kind":"Group","name":"system:monitoring"}]}`)
	c.stop()

	c = start(t, config)
	equal(t, "the version after a restart", c.get(clusterRoles).version(), last.version())
}

func TestDefaultRolesWaitForRoomAndStopNoStart(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), MaxDatabaseBytes: 2 << 20}
	c := startNoisy(t, config)
	c.remove(clusterRoles + "/system:aggregate-to-edit")
	c.fillToTheLimit()
	c.stop()

	c = startNoisy(t, config)
	c.expect(http.StatusNotFound, http.MethodGet, clusterRoles+"/system:aggregate-to-edit", "")
	c.remove(configMaps)
	c.awaitCode(http.StatusOK, clusterRoles+"/system:aggregate-to-edit")
}

func (c *cluster) fillToTheLimit() {
	c.fill(configMaps, func(name string) string { return withData("large-"+name, strings.Repeat("x", 50<<10)) }, "size limit")
	c.fill(configMaps, named, "size limit")
}

func TestNoDefaultsAreWrittenForWhatIsNotServed(t *testing.T) {
	t.Parallel()
	without := func(name string) int64 {
		return start(t, server.Config{RuntimeConfig: map[string]bool{"rbac.authorization.k8s.io/v1" + name: false}}).get(nodes).revision()
	}
	c := start(t, server.Config{})
	all, roles, bindings := c.get(nodes).revision(), int64(len(c.get(clusterRoles).Items)), int64(len(c.get(clusterBindings).Items))
	equal(t, "writes without roles", without("/clusterroles"), all-roles)
	equal(t, "writes without either", without(""), all-roles-bindings)
}
