package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

const (
	// startReminder is the time between requests for more time to start.
	startReminder = 10 * time.Second
	// startExtension is how much each of them asks for. It outlasts a stall that holds up the next.
	startExtension = 2 * time.Minute
	// remindersPerAttempt is how many of those intervals a failed attempt to reach the datastore takes at most.
	remindersPerAttempt = 4
	// probesPerWatchdog lets a probe or two fail before the watchdog restarts the server.
	probesPerWatchdog = 4
)

// systemdNotifier tells systemd how the server is doing. Without systemd its messages go nowhere.
type systemdNotifier struct {
	logger   *slog.Logger
	reminder time.Duration
}

// run reports on a server until ctx ends. The server sends its URL once it is serving, and until then each failure to use its datastore.
func (s systemdNotifier) run(ctx context.Context, serving <-chan string, waiting <-chan error) {
	defer s.notify(daemon.SdNotifyStopping)
	if serverURL, isServing := s.awaitStart(ctx, serving, waiting); isServing {
		s.notify(daemon.SdNotifyReady + "\nSTATUS=Serving at " + serverURL)
		s.feedWatchdog(ctx, serverURL)
		<-ctx.Done()
	}
}

// awaitStart asks for more time while the server works, because a migration or a recovery that is cut off would start over,
// and never finish. It asks for none while the server only waits, or whoever has started the unit would wait for ever too.
func (s systemdNotifier) awaitStart(ctx context.Context, serving <-chan string, waiting <-chan error) (serverURL string, isServing bool) {
	extend := func() { s.notify(fmt.Sprint("EXTEND_TIMEOUT_USEC=", startExtension.Microseconds())) }
	extend()
	reminder := time.NewTimer(s.reminder)
	defer reminder.Stop()
	for status := ""; ; {
		select {
		case <-reminder.C:
			extend()
			reminder.Reset(s.reminder)
		case err := <-waiting:
			reminder.Reset(remindersPerAttempt * s.reminder)
			// A line break would start another field of the message.
			next := fmt.Sprintf("STATUS=Waiting for the datastore: %.500s", strings.Join(strings.Fields(err.Error()), " "))
			if next != status {
				status = next
				s.notify(status)
			}
		case <-ctx.Done():
			return "", false
		case serverURL := <-serving:
			return serverURL, true
		}
	}
}

func (s systemdNotifier) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		s.logger.Warn("cannot notify systemd", "error", err)
	}
}

// feedWatchdog returns at once if there is none.
func (s systemdNotifier) feedWatchdog(ctx context.Context, serverURL string) {
	timeout, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		s.logger.Warn("cannot feed systemd's watchdog", "error", err)
	}
	for ticks := time.Tick(timeout / probesPerWatchdog); ticks != nil; {
		if err := probe(ctx, serverURL, timeout/2); err == nil {
			s.notify(daemon.SdNotifyWatchdog)
		} else if ctx.Err() == nil {
			s.logger.Warn("the server does not answer, so systemd's watchdog goes unfed", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// probe asks for /livez on a new connection, which tests the listener, TLS and the router.
// It leaves the disk out, because no restart fixes one that is stalled or full.
// It skips an address that the machine lacks: no restart brings that back, and the request would go to whoever has it.
func probe(ctx context.Context, serverURL string, timeout time.Duration) error {
	server, err := url.Parse(serverURL)
	if err != nil || lacksAddress(ctx, server.Hostname()) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://localhost/livez", nil)
	if err != nil {
		return err
	}
	transport := &http.Transport{
		DialContext: func(_ context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, server.Host)
		},
		// No secret is sent, and a user's certificate that has expired is no reason for a restart.
		TLSClientConfig:     &tls.Config{InsecureSkipVerify: true},
		TLSHandshakeTimeout: timeout,
		DisableKeepAlives:   true,
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("/livez gives %s", response.Status)
	}
	return errors.Join(err, response.Body.Close())
}

// lacksAddress reports whether the machine is known to lack an address, or cannot use it yet.
func lacksAddress(ctx context.Context, host string) bool {
	// An IPv6 address is listed while it is still tentative, as on a link without a cable.
	socket, err := new(net.ListenConfig).ListenPacket(ctx, "udp", net.JoinHostPort(host, "0"))
	if err != nil {
		return errors.Is(err, syscall.EADDRNOTAVAIL)
	}
	address := socket.LocalAddr().(*net.UDPAddr).IP
	_ = socket.Close() // nothing was sent
	// Under ip_nonlocal_bind, which goes with a floating address, any address can be bound.
	own, err := net.InterfaceAddrs()
	return err == nil && !address.IsLoopback() && !slices.ContainsFunc(own, func(listed net.Addr) bool {
		network, isIP := listed.(*net.IPNet)
		return isIP && network.IP.Equal(address)
	})
}
