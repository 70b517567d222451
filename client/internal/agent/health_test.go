package agent

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"syscall"
	"testing"
)

func TestOneOddResultChangesNothing(t *testing.T) {
	const results, want = "-+--+---+-++-", "+++++++----++"
	v, got := probeState{isReady: true}, ""
	for _, result := range results {
		was := v.isReady
		if hasChanged := v.observe(result == '+'); hasChanged != (was != v.isReady) {
			t.Errorf("after %q it misreports a change", got)
		}
		got += map[bool]string{true: "+", false: "-"}[v.isReady]
	}
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestChecks(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.RequestURI {
		case "/", "/healthz?deep=1":
		case "/moved":
			http.Redirect(w, r, "/followed", http.StatusFound)
		case "/endless":
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer web.Close()
	at := web.Listener.Addr().(*net.TCPAddr).AddrPort()
	var service Service
	for path, isHealthy := range map[string]bool{
		"": true, "/tcp": true, "/": true, "/healthz?deep=1": true, "/moved": true, "/endless": true, "/ill": false,
	} {
		var err error
		if service, err = ParseService(fmt.Sprint("web=", at.Port(), path)); err != nil {
			t.Fatal(err)
		}
		if err := service.check(t.Context(), at.Addr()); (err == nil) != isHealthy {
			t.Errorf("%q: got %v", path, err)
		}
	}
	failure := service.check(t.Context(), netip.MustParseAddr("127.0.0.2"))
	explained := service.explain(t.Context(), failure)
	if !errors.Is(explained, syscall.ECONNREFUSED) || !strings.Contains(explained.Error(), "answers on loopback") {
		t.Errorf("at an address where it does not listen: %v", explained)
	}
}

// The kernel would send from 127.0.0.1, and refuses a source that the board does not have.
func TestACheckComesFromTheAddressThatItDials(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.2:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	at := listener.Addr().(*net.TCPAddr).AddrPort()
	conn, err := Service{Port: at.Port()}.connect(t.Context(), at.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if from := conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr(); from != at.Addr() {
		t.Errorf("it comes from %s", from)
	}
}

func TestHostNamesBecomeNodeNames(t *testing.T) {
	for host, want := range map[string]string{"Pi_4.Local.": "pi-4.local", "-a-..b c": "a.b-c", "(none)": "none", "_": ""} {
		if got := nodeNameFor(host); got != want {
			t.Errorf("%q: got %q", host, got)
		}
	}
}
