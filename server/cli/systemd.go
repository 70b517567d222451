package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

const (
	// startReminder is the time between requests for more time to start.
	startReminder = 10 * time.Second
	// startExtension is how much each of them asks for. It outlasts a stall that holds up the next.
	startExtension = 2 * time.Minute
	// probesPerWatchdog lets a probe or two fail before the watchdog bites.
	probesPerWatchdog = 4
)

// supervisor tells systemd how the server is doing. Without systemd its messages go nowhere.
type supervisor struct {
	logger   *slog.Logger
	reminder time.Duration
}

// run reports on a server that sends its URL once it is serving, until ctx ends.
func (s supervisor) run(ctx context.Context, serving <-chan string) {
	defer s.notify(daemon.SdNotifyStopping)
	for {
		// A migration or a recovery that is cut off would start over, and never finish.
		s.notify(fmt.Sprint("EXTEND_TIMEOUT_USEC=", startExtension.Microseconds()))
		select {
		case <-time.After(s.reminder):
		case <-ctx.Done():
			return
		case url := <-serving:
			s.notify(daemon.SdNotifyReady + "\nSTATUS=Serving at " + url)
			s.feedWatchdog(ctx, strings.TrimPrefix(url, "https://"))
			<-ctx.Done()
			return
		}
	}
}

func (s supervisor) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		s.logger.Warn("cannot notify systemd", "error", err)
	}
}

// feedWatchdog returns at once if there is none.
func (s supervisor) feedWatchdog(ctx context.Context, address string) {
	timeout, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		s.logger.Warn("cannot feed systemd's watchdog", "error", err)
	}
	for ticks := time.Tick(timeout / probesPerWatchdog); ticks != nil; {
		if err := probe(ctx, address, timeout/2); err == nil {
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

// probe asks for /livez on a new connection, which takes the listener, TLS and the router.
// It leaves the disk out, because no restart mends one that is stalled or full.
func probe(ctx context.Context, address string, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://localhost/livez", nil)
	if err != nil {
		return err
	}
	transport := &http.Transport{
		DialContext: func(_ context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
		// No secret is sent, and a user's certificate that has expired is no reason for a restart.
		TLSClientConfig:     &tls.Config{InsecureSkipVerify: true},
		TLSHandshakeTimeout: patience,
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
