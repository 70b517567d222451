//go:build interop

package clients

import (
	"strings"
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

func TestInteropKubectlAsAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	b := e2e.Build(t)
	admin := e2e.StockProgram{Process: b.Serve(t, nil, "--data-dir", t.TempDir()), Name: "kubectl", Home: t.TempDir()}
	admin.Run(0, "auth whoami", "", `Username +admin.*system:masters`)
	admin.Run(0, "create serviceaccount app", "", `created`)
	admin.Run(0, "create role reader --verb get,list --resource configmaps", "", `created`)
	admin.Run(0, "create rolebinding reader --role reader --serviceaccount default:app", "", `created`)
	admin.Run(0, "auth can-i list configmaps --as system:serviceaccount:default:app", "", `^yes`)
	token := "--token " + strings.TrimSpace(string(e2e.Must(admin.Command("create token app --duration 2h").Output())))
	admin.Run(0, token+" auth whoami", "", `system:serviceaccount:default:app`)
	admin.Run(0, token+" get configmaps", "", `No resources`)
	admin.Run(1, token+" get secrets", "", `Forbidden.*cannot list resource "secrets"`)

	ann := admin
	ann.Kubeconfig = e2e.WriteFile(t, string(e2e.Must(b.Command(t, nil, "token", "create", "ann", "--kubeconfig", admin.Kubeconfig,
		"--user", "ann", "--role", "admin", "--namespace", "default", "-o", "kubeconfig").Output())))
	ann.Run(0, "auth can-i create deployments", "", `^yes`)
	ann.Run(1, "auth can-i list nodes", "", `\bno\n`)
	ann.Run(0, "auth can-i --list", "", `deployments\.apps +\[\] +\[\] +\[`)
	ann.Run(0, "create rolebinding friend --clusterrole view --user bob", "", `created`)
	ann.Run(1, "create rolebinding more --clusterrole cluster-admin --user ann", "", `rights that they do not hold`)
	admin.Run(0, "get tokens", "", `ann +ann +ClusterRole/admin +default +unlimited`)
	admin.Run(0, "explain token.spec.sha256", "", `lower-case hex`)
	admin.Run(0, "delete token ann", "", `deleted`)
	ann.Run(1, "get pods", "", `logged in`)
}
