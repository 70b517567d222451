package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

const (
	pods        = "/api/v1/namespaces/default/pods"
	services    = "/api/v1/namespaces/default/services"
	deployments = "/apis/apps/v1/namespaces/default/deployments"
	replicaSets = "/apis/apps/v1/namespaces/default/replicasets"
	applyPatch  = "Content-Type: application/apply-patch+yaml"
)

func template(image string) string {
	return fmt.Sprintf(`"template":{"metadata":{"labels":{"app":"web"}},"spec":{"containers":[{"name":"app","image":%q}]}}`, image)
}

func workload(name, image string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"selector":{"matchLabels":{"app":"web"}},%s}}`, name, template(image))
}

// at returns the JSON at a path such as spec.ports[0].port in a reply, without quotes, or "".
func (r reply) at(path string) string {
	var value any
	if err := json.Unmarshal(r.body, &value); err != nil {
		panic(fmt.Sprintf("%v in %.300s", err, r.body))
	}
	found := ""
	eachPlace(value, nil, func(at place, inner any) {
		if at.String() == path {
			found = strings.Trim(string(must(json.Marshal(inner))), `"`)
		}
	})
	return found
}

func (c *cluster) read(path string) reply {
	c.t.Helper()
	return c.expect(http.StatusOK, http.MethodGet, path, "")
}

// has checks pairs of a path and its value.
func (c *cluster) has(path string, pairs ...string) {
	c.t.Helper()
	got := c.read(path)
	for i := 0; i < len(pairs); i += 2 {
		equal(c.t, path+" "+pairs[i], got.at(pairs[i]), pairs[i+1])
	}
}

func (c *cluster) awaitValue(path, field, want string) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%s has %s = %q", path, field, want), func() bool {
		got := must(c.try(http.MethodGet, path, ""))
		return got.code == http.StatusOK && got.at(field) == want
	})
}
