//go:build interop

package fleet

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

// sandbox is a directory and a network of the test's own, where the manual's ports are free and nothing else is in reach.
type sandbox struct {
	t       *testing.T
	dir     string
	env     []string
	holder  int // the process that has the namespaces
	exports string
}

func newSandbox(t *testing.T, b e2e.Binary) *sandbox {
	holder := exec.CommandContext(t.Context(), "cat")
	holder.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	e2e.Must(holder.StdinPipe())
	e2e.Check(t, holder.Start())
	t.Cleanup(func() { _ = holder.Wait() }) // it is killed when the test ends
	d := &sandbox{t: t, dir: t.TempDir(), holder: holder.Process.Pid}
	d.env = []string{"PATH=" + filepath.Dir(string(b)) + ":" + os.Getenv("PATH") + ":/usr/sbin:/sbin", "HOME=" + t.TempDir()}
	d.open(`ip link set lo up; ip link add eth0 up type veth peer name switch;
		ip link set switch up; ip address add 198.51.100.7/24 dev eth0`).ExpectExit(0, "")
	return d
}

// open runs commands in a new terminal.
func (d *sandbox) open(commands string) *e2e.Background {
	shell := exec.CommandContext(d.t.Context(), "nsenter", fmt.Sprint("--target=", d.holder), "--user", "--net",
		"--preserve-credentials", "bash", "-ec", d.exports+commands)
	shell.Dir, shell.Env, shell.SysProcAttr = d.dir, d.env, &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	d.exports += strings.Join(regexp.MustCompile(`(?m)^export .*\n`).FindAllString(commands, -1), "")
	return e2e.RunInBackground(d.t, shell)
}

func TestInteropFleetWalkThrough(t *testing.T) {
	t.Parallel()
	manual := string(e2e.Must(os.ReadFile(e2e.RepoRoot + "/docs/fleet.md")))
	blocks := regexp.MustCompile("(?s)```(?:sh|ini)\n(.*?)```").FindAllStringSubmatch(manual, -1)
	next := func() (block string) {
		block, blocks = blocks[0][1], blocks[1:]
		return block
	}
	d := newSandbox(t, e2e.Build(t))
	d.open(next()).Log.Await(t, "is serving")
	d.open(next()).ExpectExit(0, "Created the token")
	agent := d.open(next()).AwaitConnected()
	watch := d.open(next())
	watch.Log.Await(t, `board-1 +Ready`, `ADDED +endpoints/web +\d+s$`)
	d.open(next())
	watch.Log.Await(t, `web +198.51.100.7:8080`)

	d.open("exec >viewer.token\n"+next()).ExpectExit(0, "Created the token")
	page := regexp.MustCompile(`<(https://\S+)(/ui/)>`).FindStringSubmatch(manual)
	viewer := "kubectl --kubeconfig /dev/null --certificate-authority hub/ca.crt --token $(cat viewer.token) --server " + page[1]
	d.open(viewer+" get --raw "+page[2]).ExpectExit(0, "</html>")
	d.open(viewer+" get nodes -l zone=east").ExpectExit(0, "board-1")

	d.open(next()).ExpectExit(0, "deleted")
	agent.ExpectExit(e2e.ExitNeedsChange, "revoked")
	watch.Log.Await(t, `DELETED +node/board-1`)

	// The unit's command, with the manual's settings and then with each that the package's file suggests.
	start := regexp.MustCompile(`ExecStart=/usr/bin/(.*) /var/lib/(.*)`).
		FindStringSubmatch(string(e2e.Must(os.ReadFile(e2e.RepoRoot + "/scripts/dist/deb/coracle-agent.service"))))
	suggested := regexp.MustCompile(`(?m)^#CORACLE`).
		ReplaceAllString(string(e2e.Must(os.ReadFile(e2e.RepoRoot+"/scripts/dist/deb/agent.env"))), "CORACLE")
	usual, severalServers := next(), next()
	// Only the last of the servers exists here.
	severalServers = usual + strings.NewReplacer("https://hub-1:6443", e2e.DeadURL, "https://hub-2:6443", e2e.DeadURL,
		"hub-3", "hub.local").Replace(severalServers) + "CORACLE_NAME=third\n"
	for i, settings := range []string{usual, suggested, severalServers} {
		settings = regexp.MustCompile(`(?m)^CORACLE_TOKEN=.*`).ReplaceAllLiteralString(settings,
			"CORACLE_TOKEN=$(coracle token create --join --advertise mqtt,web)")
		d.open(fmt.Sprint("set -a\n", strings.ReplaceAll(settings, "hub.local", "localhost"), start[1], " ", start[2], i)).AwaitConnected()
	}
	watch.Log.Await(t, `web +198.51.100.7:8080(?s:.*)DELETED +node/board-1(?s:.*)web +198.51.100.7:8080`)
	d.open("kubectl wait --for=condition=Ready nodes -l zone=east,rack=2").ExpectExit(0, "board-1")
	e2e.Equal(t, "blocks of the manual that have not run", len(blocks), 0)
}
