//go:build interop

package e2e

import (
	"bufio"
	"context"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// stockProgram runs a program from the PATH against a server. `make interop` puts the pinned ones there.
type stockProgram struct {
	process
	name, home string
}

func (p stockProgram) command(args string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	p.t.Cleanup(cancel)
	command := exec.CommandContext(ctx, p.name, strings.Fields(args)...)
	command.Env = []string{"KUBECONFIG=" + p.kubeconfig, "HOME=" + p.home}
	return command
}

// run checks the exit status and matches the output.
func (p stockProgram) run(exitCode int, args, input, pattern string) {
	p.t.Helper()
	command := p.command(args)
	command.Stdin = strings.NewReader(input)
	out, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != exitCode || !regexp.MustCompile("(?s)"+pattern).Match(out) {
		p.t.Fatalf("%s %s: %v, want exit code %d and %q:\n%s", p.name, args, err, exitCode, pattern, out)
	}
}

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
	k := stockProgram{build(t).serve(t, nil, "--data-dir", t.TempDir()), "kubectl", t.TempDir()}
	k.run(0, "version", "", `Server Version: v1\.34\.0\+coracle[^\n]*\n$`)
	k.run(0, "api-resources", "", `leases +coordination.k8s.io/v1 +true +Lease`)
	k.run(0, "explain node.spec.taints", "", `effect\s+<string> -required-`)
	k.run(0, "explain node.spec --output plaintext-openapiv2", "", `podCIDR\s+<string>`)

	k.run(0, "apply -f -", boardManifest, `^node/board created\nendpoints/mqtt created\n$`)
	k.run(0, "get nodes,ep -o wide", "", `node/board +Ready +<none>.*endpoints/mqtt +192\.0\.2\.1:1883`)
	changed := strings.ReplaceAll(boardManifest, "roof", "cellar")
	k.run(0, "apply --dry-run=server -f -", changed, `node/board configured \(server dry run\)`)
	k.run(0, "get nodes -l site=roof -o name", "", `^node/board\n$`)
	k.run(0, "apply -f -", changed, `^node/board configured\n`)
	k.run(0, "apply --server-side -f -", changed, `node/board serverside-applied`)
	k.run(1, "apply -f -", strings.ReplaceAll(changed, "subsets", "sunsets"), `unknown field "sunsets"`)
	k.run(1, "apply -f -", strings.ReplaceAll(changed, "1883", "0"), `subsets\[0\]\.ports\[0\]\.port`)
	const list = `{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"listed"},"data":{}}]}`
	k.run(0, "apply -f -", list, `^configmap/listed created\n$`)
	k.run(1, "apply -f -", strings.ReplaceAll(list, `"data"`, `"dada"`), `unknown field "dada"`)

	watching := k.command("get nodes --watch")
	rows := bufio.NewScanner(must(watching.StdoutPipe()))
	check(t, watching.Start())
	t.Cleanup(func() { _ = watching.Wait() }) // the end of the test has killed it
	awaitRow := func(text string) {
		for !strings.Contains(rows.Text(), text) {
			equal(t, "kubectl printed a row with "+text, rows.Scan(), true)
		}
	}
	awaitRow("board")
	k.run(0, "cordon board", "", `cordoned`)
	awaitRow("SchedulingDisabled")

	k.run(0, "taint node board node.kubernetes.io/not-ready:NoSchedule-", "", `untainted`)
	k.run(0, "label node board node-role.kubernetes.io/edge=", "", `labeled`)
	k.run(0, `patch node board --subresource status --type json -p [{"op":"replace","path":"/status/conditions/0/status","value":"False"}]`, "", `patched`)
	k.run(0, "wait node/board --for condition=Ready=false", "", `condition met`)
	k.create("/api/v1/namespaces/default/events", `{"metadata":{"name":"e"},"involvedObject":{"apiVersion":"v1","kind":"Node","name":"board"},"reason":"Rebooted"}`)
	k.run(0, "events --for node/board", "", `Rebooted +Node/board`)
	k.run(0, "describe node board", "", `Taints:.*Non-terminated Pods: +\(0 in total\)`)
	k.run(0, "describe endpoints mqtt", "", `Addresses: +192\.0\.2\.1`)

	k.run(0, "create namespace scratch", "", `created`)
	k.run(0, "-n scratch create secret generic s --from-literal a=b", "", `created`)
	k.run(0, "-n scratch create configmap c --from-literal a=b", "", `created`)
	k.run(0, "get configmaps -A --chunk-size 1 --sort-by .metadata.name", "", `scratch +c +1.*default +listed +0`)
	k.run(0, "delete namespace scratch", "", `deleted`)
	k.run(1, "-n scratch get secret s", "", `NotFound`)
	k.run(0, "delete -f -", changed, `"board" deleted.*"mqtt" deleted`)
}
