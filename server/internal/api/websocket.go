package api

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/server/internal/api/watch"
	"github.com/coracle/coracle/server/internal/proxy"
)

const (
	protocolHeader   = "Sec-Websocket-Protocol"
	extensionsHeader = "Sec-Websocket-Extensions"
	deflateExtension = "permessage-deflate"
)

func newUpgrader() websocket.Upgrader {
	return websocket.Upgrader{
		// A socket keeps a tiny read buffer and no write buffer, since events go out as ready-made frames.
		ReadBufferSize:    128,
		WriteBufferPool:   new(sync.Pool),
		EnableCompression: true,
		HandshakeTimeout:  10 * time.Second,
		// Authentication has checked the origin.
		CheckOrigin: func(*http.Request) bool { return true },
	}
}

// upgrade answers the handshake of every websocket that ends at this server.
func (h *Handler) upgrade(r *request) (watch.Conn, error) {
	_, protocols := subprotocols(r.http)
	if len(protocols) > 1 {
		return watch.Conn{}, apierrors.NewBadRequest("a watch takes at most one subprotocol beside the token")
	}
	// The library reads only the first header of subprotocols, and accepts compression on any terms.
	// So it is given only what has been chosen.
	chosen := *r.http
	chosen.Header = r.http.Header.Clone()
	chosen.Header[protocolHeader] = protocols
	chosen.Header.Del(extensionsHeader)
	compresses := acceptsCompression(r.http)
	if compresses {
		chosen.Header.Set(extensionsHeader, deflateExtension)
	}
	upgrader := h.upgrader
	upgrader.Subprotocols = protocols
	r.writesOwnReply = true
	upgrader.Error = func(http.ResponseWriter, *http.Request, int, error) { r.writesOwnReply = false }
	conn, err := upgrader.Upgrade(r.writer, &chosen, nil)
	if err != nil {
		return watch.Conn{}, apierrors.NewBadRequest(err.Error())
	}
	return watch.Conn{Conn: conn, Compresses: compresses}, nil
}

// headerList returns the entries of a comma-separated list, which may be spread over several headers.
func headerList(r *http.Request, name string) (entries []string) {
	for _, line := range r.Header[name] {
		for entry := range strings.SplitSeq(line, ",") {
			if entry = strings.TrimSpace(entry); entry != "" {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

func subprotocols(r *http.Request) (encodedTokens, others []string) {
	for _, protocol := range headerList(r, protocolHeader) {
		if encoded, ok := strings.CutPrefix(protocol, proxy.TokenProtocolPrefix); ok {
			encodedTokens = append(encodedTokens, encoded)
		} else {
			others = append(others, protocol)
		}
	}
	return encodedTokens, others
}

// acceptsCompression reports whether the client makes an offer of compression that the server can honour.
func acceptsCompression(r *http.Request) bool {
	return slices.ContainsFunc(headerList(r, extensionsHeader), isSupportedOffer)
}

// isSupportedOffer follows RFC 7692, section 7: an offer is declined for a parameter that is unknown, repeated, invalid or unsupported.
// The unsupported one is server_max_window_bits. Go's compressor has one size of window, and the library's answer cannot name it.
func isSupportedOffer(offer string) bool {
	parts := strings.Split(offer, ";")
	if strings.TrimSpace(parts[0]) != deflateExtension {
		return false
	}
	var seen []string
	for _, parameter := range parts[1:] {
		name, value, hasValue := strings.Cut(parameter, "=")
		name, value = strings.TrimSpace(name), strings.Trim(strings.TrimSpace(value), `"`)
		isValid := false
		switch name {
		case "server_no_context_takeover", "client_no_context_takeover":
			isValid = !hasValue
		case "client_max_window_bits":
			isValid = !hasValue || slices.Contains([]string{"8", "9", "10", "11", "12", "13", "14", "15"}, value)
		}
		if !isValid || slices.Contains(seen, name) {
			return false
		}
		seen = append(seen, name)
	}
	return true
}
