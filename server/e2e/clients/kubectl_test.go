//go:build interop

package clients

import (
	"bufio"
	"strings"
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

const boardManifest = `
apiVersion: v1
kind: Node
metadata: {name: board, labels: {site: roof}}
status: {conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Endpoints
metadata: {name: mqtt}
subsets: [{addresses: [{ip: 192.0.2.1, nodeName: board}], ports: [{port: 1883, protocol: TCP}]}]
`

func TestInteropKubectl(t *testing.T) {
	t.Parallel()
	k := e2e.StockProgram{Process: e2e.Build(t).Serve(t, nil, "--data-dir", t.TempDir()), Name: "kubectl", Home: t.TempDir()}
	k.Run(0, "version", "", `Server Version: v1\.34\.0\+coracle[^\n]*\n$`)
	k.Run(0, "api-resources", "", `leases +coordination.k8s.io/v1 +true +Lease`)
	k.Run(0, "explain node.spec.taints", "", `effect\s+<string> -required-`)
	k.Run(0, "explain node.spec --output plaintext-openapiv2", "", `podCIDR\s+<string>`)

	k.Run(0, "apply -f -", boardManifest, `^node/board created\nendpoints/mqtt created\n$`)
	k.Run(0, "get nodes,ep -o wide", "", `node/board +Ready +<none>.*endpoints/mqtt +192\.0\.2\.1:1883`)
	changed := strings.ReplaceAll(boardManifest, "roof", "cellar")
	k.Run(0, "apply --dry-run=server -f -", changed, `node/board configured \(server dry run\)`)
	k.Run(0, "get nodes -l site=roof -o name", "", `^node/board\n$`)
	k.Run(0, "apply -f -", changed, `^node/board configured\n`)
	k.Run(0, "apply --server-side -f -", changed, `node/board serverside-applied`)
	k.Run(1, "apply -f -", strings.ReplaceAll(changed, "subsets", "sunsets"), `unknown field "sunsets"`)
	k.Run(1, "apply -f -", strings.ReplaceAll(changed, "1883", "0"), `subsets\[0\]\.ports\[0\]\.port`)
	const list = `{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"listed"},"data":{}}]}`
	k.Run(0, "apply -f -", list, `^configmap/listed created\n$`)
	k.Run(1, "apply -f -", strings.ReplaceAll(list, `"data"`, `"dada"`), `unknown field "dada"`)

	watching := k.Command("get nodes --watch")
	rows := bufio.NewScanner(e2e.Must(watching.StdoutPipe()))
	e2e.Check(t, watching.Start())
	t.Cleanup(func() { _ = watching.Wait() }) // it is killed when the test ends
	awaitRow := func(text string) {
		for !strings.Contains(rows.Text(), text) {
			e2e.Equal(t, "kubectl printed a row with "+text, rows.Scan(), true)
		}
	}
	awaitRow("board")
	k.Run(0, "cordon board", "", `cordoned`)
	awaitRow("SchedulingDisabled")

	k.Run(0, "taint node board node.kubernetes.io/not-ready:NoSchedule-", "", `untainted`)
	k.Run(0, "label node board node-role.kubernetes.io/edge=", "", `labeled`)
	k.Run(0, `patch node board --subresource status --type json -p [{"op":"replace","path":"/status/conditions/0/status","value":"False"}]`,
		"", `patched`)
	k.Run(0, "wait node/board --for condition=Ready=false", "", `condition met`)
	k.Create("/api/v1/namespaces/default/events",
		`{"metadata":{"name":"e"},"involvedObject":{"apiVersion":"v1","kind":"Node","name":"board"},"reason":"Rebooted"}`)
	k.Run(0, "events --for node/board", "", `Rebooted +Node/board`)
	k.Run(0, "describe node board", "", `Taints:.*Non-terminated Pods: +\(0 in total\)`)
	k.Run(0, "describe endpoints mqtt", "", `Addresses: +192\.0\.2\.1`)

	k.Run(0, "create namespace scratch", "", `created`)
	k.Run(0, "-n scratch create secret generic s --from-literal a=b", "", `created`)
	k.Run(0, "-n scratch create configmap c --from-literal a=b", "", `created`)
	k.Run(0, "get configmaps -A --chunk-size 1 --sort-by .metadata.name", "", `scratch +c +1.*default +listed +0`)
	k.Run(0, "delete namespace scratch", "", `deleted`)
	k.Run(1, "-n scratch get secret s", "", `NotFound`)
	k.Run(0, "delete -f -", changed, `"board" deleted.*"mqtt" deleted`)
}
