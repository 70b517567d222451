package api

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
	"github.com/coracle/coracle/server/e2e"
)

// gatherRules stands in for the controller manager, which the recorded kube-apiserver does not have.
func gatherRules(c *e2e.Cluster, role *rbacv1.ClusterRole) (rules []rbacv1.PolicyRule) {
	if role.AggregationRule == nil {
		return role.Rules
	}
	for _, selector := range role.AggregationRule.ClusterRoleSelectors {
		for _, part := range e2e.Must(c.Typed.RBAC.ClusterRoles().List(c.T.Context(), metav1.ListOptions{
			LabelSelector: metav1.FormatLabelSelector(&selector),
		})).Items {
			rules = append(rules, gatherRules(c, &part)...)
		}
	}
	return rules
}

// describeRoles says what roles allow and to whom, in lines that do not depend on how the rules are grouped.
func describeRoles(c *e2e.Cluster, names ...string) (lines []string) {
	bindings := e2e.Must(c.Typed.RBAC.ClusterRoleBindings().List(c.T.Context(), metav1.ListOptions{})).Items
	for _, name := range names {
		role := c.ReadClusterRole(name)
		if *record != "" {
			role.Rules = gatherRules(c, role)
		}
		lines = append(lines, fmt.Sprintf("%s has %v %v %s", name, role.Labels, role.Annotations,
			e2e.Must(json.Marshal(role.AggregationRule))))
		for _, binding := range bindings {
			if binding.RoleRef.Name == name {
				lines = append(lines, fmt.Sprintf("%s is bound by %s %v %v to %s", name, binding.Name, binding.Labels,
					binding.Annotations, e2e.Must(json.Marshal(binding.Subjects))))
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

func clusterRoleNames(c *e2e.Cluster) (names []string) {
	for _, role := range c.Get(e2e.ClusterRoles).Items {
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
	eachRecording(t, "../testdata/reference/*.roles", func(t *testing.T, c *e2e.Cluster, file, answersFile string) {
		if *record != "" {
			lines := describeRoles(c, strings.Fields(string(e2e.Must(os.ReadFile(file))))...)
			e2e.Check(t, os.WriteFile(answersFile, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
			return
		}
		shared := slices.DeleteFunc(clusterRoleNames(c), func(name string) bool { return strings.HasPrefix(name, "coracle:") })
		sameLines(t, describeRoles(c, shared...), strings.Split(strings.TrimSpace(string(e2e.Must(os.ReadFile(answersFile)))), "\n"))
	})
}

func TestAStartPutsBackWhatTheDefaultRolesLack(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := e2e.Start(t, config)
	names := clusterRoleNames(c)
	want := describeRoles(c, names...)
	c.Delete(e2e.ClusterRoles + "/system:aggregate-to-view")
	c.Delete(e2e.ClusterRoles + "/admin")
	c.Patch(e2e.ClusterRoles+"/edit", `{"metadata":{"labels":null,"annotations":null},"aggregationRule":null,"rules":[]}`)
	c.Patch(e2e.ClusterRoles+"/system:discovery", `{"rules":[{"verbs":["get"],"nonResourceURLs":["/api"]}]}`)
	c.Patch(e2e.ClusterRoles+"/system:basic-user", `{"aggregationRule":{"clusterRoleSelectors":[{"matchLabels":{"a":"b"}}]}}`)
	c.Delete(e2e.ClusterRoleBindings + "/system:basic-user")
	c.Patch(e2e.ClusterRoleBindings+"/system:public-info-viewer",
		`{"metadata":{"labels":null},"subjects":[{"kind":"Group","name":"system:authenticated"}]}`)
	c.Delete(e2e.ClusterRoleBindings + "/system:discovery")
	c.Create(e2e.ClusterRoleBindings,
		`{"metadata":{"name":"system:discovery"},"roleRef":{"kind":"ClusterRole","name":"view"},"subjects":[{"kind":"User","name":"u"}]}`)
	c.Stop()

	c = e2e.Start(t, config)
	sameLines(t, describeRoles(c, names...), want)
}

func TestAStartLeavesAdditionsAndOptedOutDefaultsAlone(t *testing.T) {
	t.Parallel()
	const optOut = `"metadata":{"annotations":{"rbac.authorization.kubernetes.io/autoupdate":"false"}}`
	config := server.Config{DataDir: t.TempDir()}
	c := e2e.Start(t, config)
	c.Patch(e2e.ClusterRoles+"/system:monitoring", `{`+optOut+`,"rules":null}`)
	c.Patch(e2e.ClusterRoleBindings+"/system:public-info-viewer", `{`+optOut+`,"subjects":null}`)
	c.Patch(e2e.ClusterRoles+"/system:discovery", `{"rules":[{"verbs":["get"],"nonResourceURLs":["*"]}]}`)
	c.Patch(e2e.ClusterRoles+"/view",
		`{"aggregationRule":{"clusterRoleSelectors":[{"matchLabels":{"a":"b"}},`+
			`{"matchLabels":{"rbac.authorization.k8s.io/aggregate-to-view":"true"}}]}}`)
	last := c.Patch(e2e.ClusterRoleBindings+"/system:monitoring",
		`{"metadata":{"labels":{"kubernetes.io/bootstrapping":"mine"}},`+
			`"subjects":[{"kind":"User","name":"u"},{"kind":"Group","name":"system:monitoring"}]}`)
	c.Stop()

	c = e2e.Start(t, config)
	e2e.Equal(t, "the version after a restart", c.Get(e2e.ClusterRoles).Version(), last.Version())
}

func TestDefaultRolesWaitForRoomAndStopNoStart(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), MaxDatabaseBytes: 2 << 20}
	c := e2e.StartIgnoringLogs(t, config)
	c.Delete(e2e.ClusterRoles + "/system:aggregate-to-edit")
	c.FillToTheLimit()
	c.Stop()

	c = e2e.StartIgnoringLogs(t, config)
	c.Expect(http.StatusNotFound, http.MethodGet, e2e.ClusterRoles+"/system:aggregate-to-edit", "")
	c.Delete(e2e.ConfigMaps)
	c.AwaitCode(http.StatusOK, e2e.ClusterRoles+"/system:aggregate-to-edit")
}

func TestNoDefaultsAreWrittenForWhatIsNotServed(t *testing.T) {
	t.Parallel()
	without := func(name string) int64 {
		return e2e.Start(t, server.Config{RuntimeConfig: map[string]bool{"rbac.authorization.k8s.io/v1" + name: false}}).
			Get(e2e.Nodes).Revision()
	}
	c := e2e.Start(t, server.Config{})
	all := c.Get(e2e.Nodes).Revision()
	roles := int64(len(c.Get(e2e.ClusterRoles).Items))
	bindings := int64(len(c.Get(e2e.ClusterRoleBindings).Items))
	e2e.Equal(t, "writes without roles", without("/clusterroles"), all-roles)
	e2e.Equal(t, "writes without either", without(""), all-roles-bindings)
}
