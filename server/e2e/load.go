package e2e

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server"
)

// SendRaw sends text on a connection of its own.
func (c *Cluster) SendRaw(text string) net.Conn {
	conn := Must((&tls.Dialer{Config: c.TLS}).DialContext(c.T.Context(), "tcp", c.Address()))
	c.T.Cleanup(func() { conn.Close() })
	Check(c.T, conn.SetDeadline(time.Now().Add(Timeout)))
	Must(io.WriteString(conn, text))
	return conn
}

// StallUpload returns once the server has begun to read a body that never comes. Calling finish gets the answer.
func (c *Cluster) StallUpload() (finish func() (code int, retryAfter string)) {
	replies := bufio.NewReader(c.SendRaw("POST " + Nodes + " HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer " + c.Config.BearerToken +
		"\r\nContent-Length: 100\r\nExpect: 100-continue\r\n\r\n"))
	finish = func() (int, string) {
		response, err := http.ReadResponse(replies, nil)
		Check(c.T, err)
		defer response.Body.Close()
		return response.StatusCode, response.Header.Get("Retry-After")
	}
	code, _ := finish()
	Equal(c.T, "interim status", code, http.StatusContinue)
	return finish
}

// FillBeyondSocketBuffers stores more than a stalled client's connection can soak up.
func (c *Cluster) FillBeyondSocketBuffers() {
	for i := range 24 {
		c.Create(ConfigMaps, WithData(fmt.Sprintf("n%02d", i), strings.Repeat("x", 1<<20)))
	}
}

// ReadClusterRole gets a ClusterRole that must exist.
func (c *Cluster) ReadClusterRole(name string) *rbacv1.ClusterRole {
	return Must(c.Typed.RBAC.ClusterRoles().Get(c.T.Context(), name, metav1.GetOptions{}))
}

// FillToTheLimit creates ConfigMaps until the database's size limit refuses even a small one.
func (c *Cluster) FillToTheLimit() {
	c.FillUntilFull(ConfigMaps, func(name string) string { return WithData("large-"+name, strings.Repeat("x", 50<<10)) }, "size limit")
	c.FillUntilFull(ConfigMaps, Named, "size limit")
}

// Leases is the path of the default namespace's Leases.
const Leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases"

// StartIgnoringLogs is Start for a test in which the server has something to report.
func StartIgnoringLogs(t *testing.T, config server.Config) *Cluster {
	t.Helper()
	config.Logger = slog.New(slog.DiscardHandler)
	return Start(t, config)
}

// FillUntilFull creates objects until there is no room, and returns how many it made.
func (c *Cluster) FillUntilFull(path string, body func(name string) string, wantCause string) int {
	c.T.Helper()
	for count := range 1000 {
		got := Must(c.Try(http.MethodPost, path, body(fmt.Sprint("fill-", count))))
		if got.Code != http.StatusCreated {
			Equal(c.T, "refusal "+string(got.Body), got.Code == http.StatusInsufficientStorage &&
				strings.Contains(got.At("message"), wantCause), true)
			return count
		}
	}
	c.T.Fatal("there was always room")
	return 0
}
