package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	checkTimeout   = 2 * time.Second
	maxHeaderBytes = 64 << 10
)

// Service is a port of this board that is published while it is healthy.
type Service struct {
	Name string
	Port uint16
	path string // to GET; if empty, a connection is enough
}

// ParseService reads NAME=PORT or NAME=PORT/PATH.
func ParseService(text string) (Service, error) {
	name, rest, _ := strings.Cut(text, "=")
	port, _, _ := strings.Cut(rest, "/")
	number, _ := strconv.ParseUint(port, 10, 16)
	service := Service{Name: name, Port: uint16(number), path: rest[len(port):]}
	switch {
	case hasWrongSeparator(text):
		return service, errors.New(
			"put commas between services, and a comment on a line of its own; in a path, write such a character as in %3B")
	case !isPort(port):
		return service, errors.New("want NAME=PORT for a TCP check or NAME=PORT/PATH for an HTTP one, with a port from 1 to 65535")
	case len(validation.IsDNS1123Label(name)) > 0:
		return service, errors.New("a service's name has up to 63 lower-case letters, digits and hyphens")
	case strings.EqualFold(service.path, "/udp"):
		return service, errors.New("only TCP services can be checked")
	case strings.EqualFold(service.path, "/tcp"): // as in /etc/services
		service.path = ""
	}
	if _, err := url.Parse("http://board" + service.path); err != nil {
		return service, errors.New("the path is not valid in a URL")
	}
	return service, nil
}

// hasWrongSeparator detects a list whose separator is not a comma. A path could contain it, and would swallow the rest of the list.
// An & belongs to a query, and a semicolon to a path unless a service or nothing follows it.
func hasWrongSeparator(text string) bool {
	const service = `[a-zA-Z0-9-]+=\d+(?:$|[^\w.-])`
	return regexp.MustCompile(`[\s\p{Z}，；、]|;$|[;|]` + service + `|^[^?]*[&+:]` + service).MatchString(text)
}

func isPort(text string) bool {
	number, err := strconv.ParseUint(text, 10, 16)
	return err == nil && number > 0
}

// connect dials from the very address that it dials. So once the board has lost that, it cannot check the address's next owner.
func (s Service) connect(ctx context.Context, ip netip.Addr) (net.Conn, error) {
	dialer := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, 0)), Timeout: checkTimeout}
	return dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(ip, s.Port).String())
}

// check tries the service where its clients will.
func (s Service) check(ctx context.Context, ip netip.Addr) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	conn, err := s.connect(ctx, ip)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if s.path == "" {
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+conn.RemoteAddr().String()+s.path, nil)
	if err != nil {
		return err
	}
	response, err := exchange(conn, request)
	if err != nil {
		return err
	}
	if response.StatusCode < http.StatusOK || response.StatusCode >= http.StatusBadRequest {
		err = fmt.Errorf("the check was answered with status %d", response.StatusCode)
	}
	return errors.Join(err, response.Body.Close())
}

// explain adds the commonest reason why a service that runs fails its check.
func (s Service) explain(ctx context.Context, failure error) error {
	if !errors.Is(failure, syscall.ECONNREFUSED) {
		return failure
	}
	for _, loopback := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		if conn, err := s.connect(ctx, loopback); err == nil {
			_ = conn.Close()
			return fmt.Errorf("%w; it answers on loopback, where other machines cannot reach it", failure)
		}
	}
	return failure
}

// exchange makes one request over a connection, so it can follow no redirect and use no proxy.
func exchange(conn net.Conn, request *http.Request) (*http.Response, error) {
	given := func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	request.Header.Set("User-Agent", userAgent)
	return (&http.Transport{
		DialContext: given, DialTLSContext: given,
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
	}).RoundTrip(request)
}
