package binary

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/server/e2e"
)

func TestTheBinary(t *testing.T) {
	t.Parallel()
	b := e2e.Build(t)
	t.Run("closes its watches and exits cleanly on SIGTERM", testTermination)
	t.Run("keeps every acknowledged write when killed", testKill)
	t.Run("takes a flag over a variable over the file", testPrecedence)
	t.Run("takes a list in any of its spellings, from one place only", testLists)
	t.Run("names what is wrong with its settings", testBadSettings)
	t.Run("rotates and remakes the administrator's credential", testAdminCredential)
	t.Run("is an agent", testAgent)
	t.Run("prints its version", func(t *testing.T) {
		e2e.Equal(t, "output", strings.HasPrefix(string(e2e.Must(b.Command(t, nil, "version").Output())), "coracle "), true)
	})
}

func testTermination(t *testing.T) {
	b := e2e.Build(t)
	p := b.Serve(t, nil, "--data-dir", "relative dir")
	socket, stream := p.Socket(e2e.Nodes+"?watch=true"), p.WatchHTTP(e2e.Nodes+"?watch=true")
	p.Socket(e2e.Nodes + "?watch=true") // never answers the close frame
	p.StallUpload()
	e2e.Check(t, p.Command.Process.Signal(syscall.SIGTERM))
	if _, _, err := socket.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseGoingAway) {
		t.Errorf("the socket ended with %v", err)
	}
	stream.ExpectEnd()
	e2e.Check(t, p.Command.Wait())
}

func testKill(t *testing.T) {
	b := e2e.Build(t)
	dir := t.TempDir()
	var acknowledged sync.Map
	for round := range 4 {
		p := b.Serve(t, nil, "--data-dir", dir)
		list, stored := p.Get(e2e.Nodes), map[string]string{}
		for _, node := range list.Items {
			stored[node.Metadata.Name] = node.Version()
		}
		for name, version := range acknowledged.Range {
			e2e.Equal(t, fmt.Sprint("version of ", name), stored[name.(string)], version.(string))
		}
		var writers sync.WaitGroup
		for writer := range 8 {
			writers.Go(func() {
				for i := range 1000 {
					name := fmt.Sprintf("n%d-%d-%d", round, writer, i)
					got, err := p.Try(http.MethodPost, e2e.Nodes, e2e.Named(name))
					if err != nil {
						return
					}
					acknowledged.Store(name, got.Object().Version())
					if got.Object().Revision() <= list.Revision() {
						t.Errorf("revision %s was used again", got.Object().Version())
					}
					if writer == 0 && i == 20 {
						e2e.Check(t, p.Command.Process.Kill())
					}
				}
			})
		}
		writers.Wait()
		_ = p.Command.Wait() // reports the kill
	}
}

func testPrecedence(t *testing.T) {
	b := e2e.Build(t)
	root := t.TempDir()
	settings := "# settings\n---\ndata-dir: " + root + "/file\nmax-watches: 1\nmin-request-timeout: 1800\nhistory-size: 8MiB\n"
	variable := []string{"CORACLE_DATA_DIR=" + root + "/variable"}
	for _, c := range []struct {
		want, file string
		env, args  []string
	}{
		{"file", "\ufeff" + strings.ReplaceAll(settings, "\n", "\r\n"), nil, nil},
		{"file", e2e.InUTF16(settings), nil, nil},
		{"variable", settings, variable, nil},
		{"flag", settings, variable, []string{"--data-dir", root + "/flag"}},
	} {
		p := b.Serve(t, append(c.env, "CORACLE_CONFIG="+e2e.WriteFile(t, c.file)), c.args...)
		e2e.Equal(t, "data directory", filepath.Dir(p.Kubeconfig), filepath.Join(root, c.want))
		p.WatchHTTP(e2e.Nodes + "?watch=true")
		p.Expect(http.StatusTooManyRequests, http.MethodGet, e2e.Nodes+"?watch=true", "")
		e2e.Check(t, p.Command.Process.Signal(os.Interrupt))
		e2e.Check(t, p.Command.Wait())
	}
}

func testLists(t *testing.T) {
	b := e2e.Build(t)
	overridden := e2e.WriteFile(t, "runtime-config: apps/v1=false\n")
	for _, c := range []struct{ env, args []string }{
		{nil, []string{"--config", e2e.WriteFile(t, "runtime-config: extensions/v1beta1=true, batch/v1/jobs=false\n")}},
		{nil, []string{"--config", e2e.WriteFile(t, "runtime-config:\n- extensions/v1beta1\n- batch/v1/jobs=false\n")}},
		{nil, []string{"--config", e2e.WriteFile(t, "runtime-config:\n  extensions/v1beta1: true\n  batch/v1/jobs: False\n")}},
		{[]string{"CORACLE_RUNTIME_CONFIG=extensions/v1beta1,batch/v1/jobs=false,"}, []string{"--config", overridden}},
		{
			[]string{"CORACLE_RUNTIME_CONFIG=apps/v1=false"},
			[]string{"--runtime-config", "extensions/v1beta1", "--runtime-config", "batch/v1/jobs=false"},
		},
	} {
		p := b.Serve(t, c.env, append(c.args, "--data-dir", t.TempDir())...)
		p.Read(e2e.ExtensionsV1beta1 + "deployments")
		p.Read(e2e.Deployments)
		p.Expect(http.StatusNotFound, http.MethodGet, "/apis/batch/v1/jobs", "")
	}
}

func testBadSettings(t *testing.T) {
	b := e2e.Build(t)
	busy := t.TempDir()
	b.Serve(t, nil, "--data-dir", busy)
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
		"holds no PEM certificate":         {"--data-dir", "d", "--kubelet-certificate-authority", e2e.WriteFile(t, "text")},
		"at least 128Ki":                   {"--data-dir", "d", "--max-db-size", "500"},
		`"lases" is an unknown resource`:   {"--data-dir", "d", "--in-memory", "events,lases"},
		"only flags":                       {"d"},
		"absent.yaml":                      {"--config", "absent.yaml"},
		`line 2: "datadir" is not`:         {"--config", e2e.WriteFile(t, "event-ttl: 1h\ndatadir: d\n")},
		"line 3: data-dir is set twice":    {"--config", e2e.WriteFile(t, "data-dir: a\n---\ndata-dir: b\n")},
		`line 1: max-watches is "-1"`:      {"--config", e2e.WriteFile(t, "max-watches: -1\n")},
		"line 1: data-dir takes a single":  {"--config", e2e.WriteFile(t, "data-dir: [a, b]\n")},
		"line 1: want lines of the form `": {"--config", e2e.WriteFile(t, "data-dir=a\n")},
	} {
		out, err := b.Command(t, nil, append([]string{"serve"}, args...)...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), says) {
			t.Errorf("%q: got %v and %q, want %q", args, err, out, says)
		}
	}
}
