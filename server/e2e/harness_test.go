package e2e

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coracle/coracle/server"
)

// patience bounds every wait. No test passes or fails by how long something takes within it.
const patience = 60 * time.Second

const (
	nodes      = "/api/v1/nodes"
	configMaps = "/api/v1/namespaces/default/configmaps"
	mergePatch = "Content-Type: application/merge-patch+json"
)

// cluster is a client's view of a server.
type cluster struct {
	t      *testing.T
	server *server.Server
	config *rest.Config
	tls    *tls.Config
	http   *http.Client
	typed  typedClients
}

// start runs a server, in memory unless the config has a directory or a datastore. Without a logger of its own, anything that it logs fails the test.
func start(t *testing.T, config server.Config) *cluster {
	t.Helper()
	config = placed(t, config)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.NewTextHandler(failOnLog{t}, nil)))
	running, err := startAtAnyPort(context.WithoutCancel(t.Context()), config)
	check(t, err)
	c := connect(t, running.Kubeconfig())
	c.server = running
	t.Cleanup(c.stop)
	return c
}

func startAtAnyPort(ctx context.Context, config server.Config) (*server.Server, error) {
	for asked := config.Listen; ; {
		config.Listen = cmp.Or(asked, lastingAddress())
		if running, err := server.Start(ctx, config); asked != "" || !errors.Is(err, syscall.EADDRINUSE) {
			return running, err
		}
	}
}

var portsTried atomic.Int64

// lastingAddress has a new port below those that the kernel hands out, so no other test takes it while its server restarts.
func lastingAddress() string {
	const first, count = 10000, 10000
	return fmt.Sprint("127.0.0.1:", first+(int64(os.Getpid())*997+portsTried.Add(1))%count)
}

func (c *cluster) stop() {
	c.http.CloseIdleConnections()
	check(c.t, c.server.Close())
}

func (c *cluster) address() string { return strings.TrimPrefix(c.config.Host, "https://") }

type failOnLog struct{ t *testing.T }

func (f failOnLog) Write(line []byte) (int, error) {
	f.t.Errorf("the server logged: %s", line)
	return len(line), nil
}

func connect(t *testing.T, kubeconfig []byte) *cluster {
	t.Helper()
	config := must(clientcmd.RESTConfigFromKubeConfig(kubeconfig))
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	c := &cluster{t: t, config: config, tls: must(rest.TLSConfigFor(config)), typed: typedClientsFor(config)}
	c.http = &http.Client{Transport: &http.Transport{TLSClientConfig: c.tls.Clone(), MaxIdleConnsPerHost: 64, DisableCompression: true}}
	return c
}

// overHTTP2 returns the same cluster as seen by an HTTP/2 client.
func (c *cluster) overHTTP2() *cluster {
	other := *c
	other.http = &http.Client{Transport: &http.Transport{TLSClientConfig: c.tls.Clone(), ForceAttemptHTTP2: true, DisableCompression: true}}
	c.t.Cleanup(other.http.CloseIdleConnections)
	return &other
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (c *cluster) header(lines ...string) http.Header {
	header := http.Header{"Authorization": {"Bearer " + c.config.BearerToken}, "Content-Type": {"application/json"}, "User-Agent": {"e2e/1"}}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ":")
		if header.Set(name, strings.TrimSpace(value)); value == "" {
			header.Del(name)
		}
	}
	return header
}

func (c *cluster) open(method, path string, body io.Reader, headers ...string) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	c.t.Cleanup(cancel)
	request := must(http.NewRequestWithContext(ctx, method, c.config.Host+path, body))
	request.Header = c.header(headers...)
	return c.http.Do(request)
}

type reply struct {
	code   int
	header http.Header
	body   []byte
}

func (c *cluster) try(method, path, body string, headers ...string) (reply, error) {
	response, err := c.open(method, path, strings.NewReader(body), headers...)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return reply{code: response.StatusCode, header: response.Header, body: content}, err
}

// expect makes a request that must get the given status code.
func (c *cluster) expect(code int, method, path, body string, headers ...string) reply {
	c.t.Helper()
	got, err := c.try(method, path, body, headers...)
	check(c.t, err)
	if got.code != code {
		c.t.Fatalf("%s %.200s: got %d %.500s, want %d", method, path, got.code, got.body, code)
	}
	return got
}

// object is the part of any reply or event that tests look at.
type object struct {
	Kind     string
	Metadata struct {
		metav1.ObjectMeta
		Continue           string
		RemainingItemCount *int
	}
	Data    map[string]string
	Items   []object
	Code    int
	Reason  string
	Message string
}

func (o object) version() string { return o.Metadata.ResourceVersion }

func (o object) revision() int64 { return must(strconv.ParseInt(o.version(), 10, 64)) }

func (r reply) object() (o object) {
	if err := json.NewDecoder(bytes.NewReader(r.body)).Decode(&o); err != nil {
		panic(fmt.Sprintf("%v in %.300s", err, r.body))
	}
	return o
}

func named(name string) string { return fmt.Sprintf(`{"metadata":{"name":%q}}`, name) }

func withData(name, value string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"data":{"v":%q}}`, name, value)
}

func (c *cluster) create(path, body string) object {
	c.t.Helper()
	return c.expect(http.StatusCreated, http.MethodPost, path, body).object()
}

func (c *cluster) patch(path, body string) object {
	c.t.Helper()
	return c.expect(http.StatusOK, http.MethodPatch, path, body, mergePatch).object()
}

func (c *cluster) get(path string) object {
	c.t.Helper()
	return c.expect(http.StatusOK, http.MethodGet, path, "").object()
}

func (c *cluster) remove(path string) {
	c.t.Helper()
	c.expect(http.StatusOK, http.MethodDelete, path, "")
}

func (c *cluster) awaitCode(code int, path string) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("GET %s gives %d", path, code), func() bool { return must(c.try(http.MethodGet, path, "")).code == code })
}

func (c *cluster) awaitCompacted(version string) {
	c.t.Helper()
	c.awaitCode(http.StatusGone, nodes+"?resourceVersionMatch=Exact&resourceVersion="+version)
}
