package main

import (
	"encoding/json"
	"fmt"
)

func asOrdinaryUser() []workload {
	return []workload{
		becomeUser, settle("with 200 bindings"), latency, fanOut(1000, 100),
		create("1 client", 500, 1), create("32 clients", 10_000, 32), get, list, selectByLabel,
	}
}

// becomeUser has the rest of a suite run with a ServiceAccount's token, whose bindings are two among many.
func becomeUser(s *server) error {
	const rbac, others = "/apis/rbac.authorization.k8s.io/v1", 200
	binding := func(name, role, account string) string {
		return fmt.Sprintf(`{"metadata":{"name":%q},"roleRef":{"kind":"ClusterRole","name":%q},`+
			`"subjects":[{"kind":"ServiceAccount","namespace":"default","name":%q}]}`,
			name, role, account)
	}
	role := func(resource string) string {
		return fmt.Sprintf(`{"metadata":{"name":%q},"rules":[{"apiGroups":[""],`+
			`"resources":[%[1]q,"%[1]s/status"],"verbs":["get","list","watch","create","patch"]}]}`, resource)
	}
	var steps [][2]string
	for i := range others {
		name := fmt.Sprint("other-", i)
		collection := []string{"/clusterrolebindings", "/namespaces/default/rolebindings"}[i%2]
		steps = append(steps, [2]string{rbac + collection, binding(name, "view", name)})
	}
	steps = append(steps,
		[2]string{rbac + "/clusterroles", role("nodes")},
		[2]string{rbac + "/clusterroles", role("endpoints")},
		[2]string{rbac + "/clusterrolebindings", binding("bench", "nodes", "bench")},
		[2]string{rbac + "/namespaces/default/rolebindings", binding("bench", "endpoints", "bench")},
		[2]string{"/api/v1/namespaces/default/serviceaccounts", `{"metadata":{"name":"bench"}}`},
		[2]string{"/api/v1/namespaces/default/serviceaccounts/bench/token", `{}`})
	var reply []byte
	for _, step := range steps {
		var err error
		if reply, err = s.call("POST", step[0], "application/json", step[1]); err != nil {
			return err
		}
	}
	var issued struct{ Status struct{ Token string } }
	err := json.Unmarshal(reply, &issued)
	s.authorization = "Bearer " + issued.Status.Token
	return err
}
