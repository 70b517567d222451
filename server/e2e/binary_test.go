package e2e

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gorilla/websocket"
)

// binary is the path of a built coracle.
type binary string

// built is shared by all tests, because linking takes seconds.
var built struct {
	sync.Once
	dir string
	err error
}

func TestMain(m *testing.M) {
	m.Run()
	_ = os.RemoveAll(built.dir) // it is only a temporary file
}

func build(t *testing.T) binary {
	t.Helper()
	built.Do(func() {
		built.dir = must(os.MkdirTemp("", "coracle-e2e"))
		command := exec.CommandContext(context.WithoutCancel(t.Context()), "go", "build", "-ldflags", "-s -w", "-o", built.dir+"/coracle", "../..")
		command.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := command.CombinedOutput(); err != nil {
			built.err = fmt.Errorf("%w\n%s", err, out)
		}
	})
	check(t, built.err)
	return binary(filepath.Join(built.dir, "coracle"))
}

func (b binary) command(t *testing.T, env []string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 5*patience)
	t.Cleanup(cancel)
	command := exec.CommandContext(ctx, string(b), args...)
	command.Env, command.Dir = append([]string{"CORACLE_LISTEN=127.0.0.1:0"}, env...), t.TempDir()
	return command
}

// process is a running `coracle serve`.
type process struct {
	*cluster
	command    *exec.Cmd
	kubeconfig string
}

// serve starts the binary, and connects as its output says to.
func (b binary) serve(t *testing.T, env []string, args ...string) process {
	t.Helper()
	command := b.command(t, env, append([]string{"serve"}, args...)...)
	command.Stderr = failOnLog{t}
	lines := bufio.NewScanner(must(command.StdoutPipe()))
	check(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the end of the test has killed it
	for lines.Scan() {
		if _, path, ok := strings.Cut(lines.Text(), "export KUBECONFIG="); ok {
			path = strings.Trim(path, "'")
			return process{connect(t, must(os.ReadFile(path))), command, path}
		}
	}
	t.Fatal("the server did not say how to connect")
	return process{}
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestTheBinary(t *testing.T) {
	t.Parallel()
	b := build(t)
	t.Run("closes its watches and exits cleanly on SIGTERM", b.testTermination)
	t.Run("keeps every acknowledged write when killed", b.testKill)
	t.Run("takes a flag over a variable over the file", b.testPrecedence)
	t.Run("takes a list in any of its spellings, from one place only", b.testLists)
	t.Run("names what is wrong with its settings", b.testBadSettings)
	t.Run("rotates and remakes the administrator's credential", b.testAdminCredential)
	t.Run("is an agent", b.testAgent)
	t.Run("prints its version", func(t *testing.T) {
		equal(t, "output", strings.HasPrefix(string(must(b.command(t, nil, "version").Output())), "coracle "), true)
	})
}

func (b binary) testTermination(t *testing.T) {
	p := b.serve(t, nil, "--data-dir", "relative dir")
	socket, stream := p.socket(nodes+"?watch=true"), p.watchHTTP(nodes+"?watch=true")
	p.socket(nodes + "?watch=true") // never answers the close frame
	p.stallUpload()
	check(t, p.command.Process.Signal(syscall.SIGTERM))
	if _, _, err := socket.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseGoingAway) {
		t.Errorf("the socket ended with %v", err)
	}
	stream.expectEnd()
	check(t, p.command.Wait())
}

func (b binary) testKill(t *testing.T) {
	dir := t.TempDir()
	var acknowledged sync.Map
	for round := range 4 {
		p := b.serve(t, nil, "--data-dir", dir)
		list, stored := p.get(nodes), map[string]string{}
		for _, node := range list.Items {
			stored[node.Metadata.Name] = node.version()
		}
		for name, version := range acknowledged.Range {
			equal(t, fmt.Sprint("version of ", name), stored[name.(string)], version.(string))
		}
		var writers sync.WaitGroup
		for writer := range 8 {
			writers.Go(func() {
				for i := range 1000 {
					name := fmt.Sprintf("n%d-%d-%d", round, writer, i)
					got, err := p.try(http.MethodPost, nodes, named(name))
					if err != nil {
						return
					}
					if acknowledged.Store(name, got.object().version()); got.object().revision() <= list.revision() {
						t.Errorf("revision %s was used again", got.object().version())
					}
					if writer == 0 && i == 20 {
						check(t, p.command.Process.Kill())
					}
				}
			})
		}
		writers.Wait()
		_ = p.command.Wait() // reports the kill
	}
}

func (b binary) testPrecedence(t *testing.T) {
	root := t.TempDir()
	settings := "# settings\n---\ndata-dir: " + root + "/file\nmax-watches: 1\nmin-request-timeout: 1800\nhistory-size: 8MiB\n"
	variable := []string{"CORACLE_DATA_DIR=" + root + "/variable"}
	for _, c := range []struct {
		want, file string
		env, args  []string
	}{
		{"file", "\ufeff" + strings.ReplaceAll(settings, "\n", "\r\n"), nil, nil},
		{"file", inUTF16(settings), nil, nil},
		{"variable", settings, variable, nil},
		{"flag", settings, variable, []string{"--data-dir", root + "/flag"}},
	} {
		p := b.serve(t, append(c.env, "CORACLE_CONFIG="+writeFile(t, c.file)), c.args...)
		equal(t, "data directory", filepath.Dir(p.kubeconfig), filepath.Join(root, c.want))
		p.watchHTTP(nodes + "?watch=true")
		p.expect(http.StatusTooManyRequests, http.MethodGet, nodes+"?watch=true", "")
		check(t, p.command.Process.Signal(os.Interrupt))
		check(t, p.command.Wait())
	}
}

func (b binary) testLists(t *testing.T) {
	overridden := writeFile(t, "runtime-config: apps/v1=false\n")
	for _, c := range []struct{ env, args []string }{
		{nil, []string{"--config", writeFile(t, "runtime-config: extensions/v1beta1=true, batch/v1/jobs=false\n")}},
		{nil, []string{"--config", writeFile(t, "runtime-config:\n- extensions/v1beta1\n- batch/v1/jobs=false\n")}},
		{nil, []string{"--config", writeFile(t, "runtime-config:\n  extensions/v1beta1: true\n  batch/v1/jobs: False\n")}},
		{[]string{"CORACLE_RUNTIME_CONFIG=extensions/v1beta1,batch/v1/jobs=false,"}, []string{"--config", overridden}},
		{[]string{"CORACLE_RUNTIME_CONFIG=apps/v1=false"}, []string{"--runtime-config", "extensions/v1beta1", "--runtime-config", "batch/v1/jobs=false"}},
	} {
		p := b.serve(t, c.env, append(c.args, "--data-dir", t.TempDir())...)
		p.read(oldGroup + "deployments")
		p.read(deployments)
		p.expect(http.StatusNotFound, http.MethodGet, "/apis/batch/v1/jobs", "")
	}
}

func (b binary) testBadSettings(t *testing.T) {
	busy := t.TempDir()
	b.serve(t, nil, "--data-dir", busy)
	for says, args := range map[string][]string{
		"--data-dir":                       {},
		"already in use":                   {"--data-dir", busy},
		"positive duration":                {"--data-dir", "d", "--event-ttl", "soon"},
		"positive size":                    {"--data-dir", "d", "--history-size", "64m"},
		"missing port":                     {"--data-dir", "d", "--listen", "localhost"},
		"batch/v9":                         {"--data-dir", "d", "--runtime-config", "batch/v1=true,batch/v9=false"},
		"want batch/v1=true or":            {"--data-dir", "d", "--runtime-config", "batch/v1=maybe"},
		"both on and off":                  {"--data-dir", "d", "--runtime-config", "batch/v1", "--runtime-config", "batch/v1=false"},
		`"gc" is an unknown controller`:    {"--data-dir", "d", "--disable-controllers", "endpoints, gc"},
		"as 10.1.0.0/16 does":              {"--data-dir", "d", "--service-cluster-ip-range", "10.1.2.3/16"},
		"one of each family":               {"--data-dir", "d", "--service-cluster-ip-range", "10.1.0.0/16,10.2.0.0/16"},
		"within 1-65535":                   {"--data-dir", "d", "--service-node-port-range", "40000-30000"},
		"loopback, link-local or both":     {"--data-dir", "d", "--proxy-allow", "all"},
		"holds no PEM certificate":         {"--data-dir", "d", "--kubelet-certificate-authority", writeFile(t, "text")},
		"at least 128Ki":                   {"--data-dir", "d", "--max-db-size", "500"},
		`"lases" is an unknown resource`:   {"--data-dir", "d", "--in-memory", "events,lases"},
		"only flags":                       {"d"},
		"absent.yaml":                      {"--config", "absent.yaml"},
		`line 2: "datadir" is not`:         {"--config", writeFile(t, "event-ttl: 1h\ndatadir: d\n")},
		"line 3: data-dir is set twice":    {"--config", writeFile(t, "data-dir: a\n---\ndata-dir: b\n")},
		`line 1: max-watches is "-1"`:      {"--config", writeFile(t, "max-watches: -1\n")},
		"line 1: data-dir takes a single":  {"--config", writeFile(t, "data-dir: [a, b]\n")},
		"line 1: want lines of the form `": {"--config", writeFile(t, "data-dir=a\n")},
	} {
		out, err := b.command(t, nil, append([]string{"serve"}, args...)...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), says) {
			t.Errorf("%q: got %v and %q, want %q", args, err, out, says)
		}
	}
}
