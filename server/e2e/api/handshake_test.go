package api

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// rawHandshake sends each header as a line of its own, which the websocket library cannot, and sends early in the same packet.
func rawHandshake(c *e2e.Cluster, path, early string, headers ...string) (*http.Response, *bufio.Reader) {
	c.T.Helper()
	conn := e2e.Must((&tls.Dialer{Config: c.TLS}).DialContext(c.T.Context(), "tcp", c.Address()))
	c.T.Cleanup(func() { conn.Close() })
	e2e.Check(c.T, conn.SetDeadline(time.Now().Add(e2e.Timeout)))
	e2e.Must(fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"+
		"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n%s\r\n\r\n%s", path, c.Address(), strings.Join(headers, "\r\n"), early))
	frames := bufio.NewReader(conn)
	return e2e.Must(http.ReadResponse(frames, nil)), frames
}

// maskedText is a client's frame with a short message.
func maskedText(message string) string {
	return string([]byte{0x81, 0x80 | byte(len(message)), 0, 0, 0, 0}) + message
}

// eachSocket runs a test on each kind of socket, with a token that may open it and an early message that makes it speak.
func eachSocket(t *testing.T, test func(t *testing.T, c *e2e.Cluster, path, token, early string)) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.Create(e2e.Nodes, e2e.Named("first"))
	admin, agent := c.Config.BearerToken, c.WithJoinToken().Join("board").Config.BearerToken
	t.Run("one watch", func(t *testing.T) { test(t, c, e2e.Nodes+"?watch=true", admin, maskedText("ignored")) })
	t.Run("many watches", func(t *testing.T) { test(t, c, "/watch", admin, maskedText(`{"id":"a","watch":"/api/v1/nodes"}`)) })
	t.Run("agent", func(t *testing.T) { test(t, c, e2e.AgentPath, agent, "") })
}

func TestSubprotocolsMayComeInSeveralHeaders(t *testing.T) {
	eachSocket(t, func(t *testing.T, c *e2e.Cluster, path, token, _ string) {
		const name = "Sec-WebSocket-Protocol: "
		bearer := e2e.TokenProtocol(token)
		for i, offer := range []struct {
			headers []string
			code    int
		}{
			{[]string{name + "x", name + bearer}, http.StatusSwitchingProtocols},
			{[]string{name + bearer, name + "x"}, http.StatusSwitchingProtocols},
			{[]string{name, name + ", x,", name + bearer + ","}, http.StatusSwitchingProtocols},
			{[]string{name + bearer, name}, http.StatusUnauthorized},
			{[]string{name + "x, " + bearer, name + e2e.TokenProtocol("other")}, http.StatusUnauthorized},
			{[]string{name + "x, " + bearer, name + "y"}, http.StatusBadRequest},
		} {
			response, _ := rawHandshake(c, path, "", offer.headers...) //nolint:bodyclose // as in rawHandshake
			e2e.Equal(t, fmt.Sprint("code for offer ", i), response.StatusCode, offer.code)
			if offer.code == http.StatusSwitchingProtocols {
				e2e.Equal(t, "subprotocol", strings.Join(response.Header.Values("Sec-WebSocket-Protocol"), ","), "x")
			}
		}
	})
}

func TestCompressionIsAcceptedOnlyOnTermsThatAreHonoured(t *testing.T) {
	eachSocket(t, func(t *testing.T, c *e2e.Cluster, path, token, early string) {
		const deflate, nextHeader = "permessage-deflate", "\r\nSec-WebSocket-Extensions: "
		for offer, accepted := range map[string]bool{
			deflate:                              true,
			deflate + "; client_max_window_bits": true,
			deflate + `; client_max_window_bits="10"; server_no_context_takeover`: true,
			deflate + "; server_max_window_bits=10, " + deflate:                   true,
			deflate + "; server_max_window_bits=10" + nextHeader + deflate:        true,

			deflate + "; server_max_window_bits=10":                      false,
			deflate + "; server_max_window_bits=15":                      false,
			deflate + "; client_max_window_bits=16":                      false,
			deflate + "; client_max_window_bits; client_max_window_bits": false,
			deflate + "; server_no_context_takeover=1":                   false,
			deflate + "; unknown":                                        false,
			"x-" + deflate:                                               false,
		} {
			//nolint:bodyclose // as in rawHandshake
			response, frames := rawHandshake(c, path, early, "Authorization: Bearer "+token+nextHeader+offer)
			e2e.Equal(t, "code for "+offer, response.StatusCode, http.StatusSwitchingProtocols)
			e2e.Equal(t, "acceptance of "+offer, response.Header.Get("Sec-WebSocket-Extensions") != "", accepted)
			const compressedBit = 0x40
			if isCompressed := e2e.Must(frames.ReadByte())&compressedBit != 0; isCompressed && !accepted {
				t.Errorf("%s was declined, but a frame is compressed", offer)
			}
		}
	})
}

func TestASocketEndsCleanlyIfFramesCameWithItsHandshake(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	const closeFrame = "\x88\x80\x00\x00\x00\x00"
	for _, path := range []string{e2e.Nodes + "?watch=true", "/watch"} {
		//nolint:bodyclose // as in rawHandshake
		_, frames := rawHandshake(c, path, closeFrame, "Authorization: Bearer "+c.Config.BearerToken)
		e2e.Equal(t, "the answer", string(e2e.Must(io.ReadAll(frames))), "\x88\x00")
	}
}
