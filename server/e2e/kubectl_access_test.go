//go:build interop

package e2e

import (
	"strings"
	"testing"
)

func TestInteropKubectlAsAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	b := build(t)
	admin := stockProgram{b.serve(t, nil, "--data-dir", t.TempDir()), "kubectl", t.TempDir()}
	admin.run(0, "auth whoami", "", `Username +admin.*system:masters`)
	admin.run(0, "create serviceaccount app", "", `created`)
	admin.run(0, "create role reader --verb get,list --resource configmaps", "", `created`)
	admin.run(0, "create rolebinding reader --role reader --serviceaccount default:app", "", `created`)
	admin.run(0, "auth can-i list configmaps --as system:serviceaccount:default:app", "", `^yes`)
	token := "--token " + strings.TrimSpace(string(must(admin.command("create token app --duration 2h").Output())))
	admin.run(0, token+" auth whoami", "", `system:serviceaccount:default:app`)
	admin.run(0, token+" get configmaps", "", `No resources`)
	admin.run(1, token+" get secrets", "", `Forbidden.*cannot list resource "secrets"`)

	ann := admin
	ann.kubeconfig = writeFile(t, string(must(b.command(t, nil, "token", "create", "ann", "--kubeconfig", admin.kubeconfig,
		"--user", "ann", "--role", "admin", "--namespace", "default", "-o", "kubeconfig").Output())))
	ann.run(0, "auth can-i create deployments", "", `^yes`)
	ann.run(1, "auth can-i list nodes", "", `\bno\n`)
	ann.run(0, "auth can-i --list", "", `deployments\.apps +\[\] +\[\] +\[`)
	ann.run(0, "create rolebinding friend --clusterrole view --user bob", "", `created`)
	ann.run(1, "create rolebinding more --clusterrole cluster-admin --user ann", "", `rights that they do not hold`)
	admin.run(0, "get tokens", "", `ann +ann +ClusterRole/admin +default +unlimited`)
	admin.run(0, "explain token.spec.sha256", "", `lower-case hex`)
	admin.run(0, "delete token ann", "", `deleted`)
	ann.run(1, "get pods", "", `logged in`)
}
