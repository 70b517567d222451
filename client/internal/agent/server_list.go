package agent

import (
	"os"
	"slices"
	"time"

	"github.com/coracle/coracle/client/internal/transport"
)

// failoverTimeout replaces exchangeTimeout when there is another server to fail over to.
const failoverTimeout = 3 * time.Second

// serverList is the servers of one cluster. The agent uses one until it fails, and then the next.
type serverList struct {
	all     []string // hosts and ports, with the one in use first
	timeout time.Duration
}

func newServerList(urls []string) (*serverList, error) {
	if len(urls) == 0 {
		return nil, errNoServer
	}
	r := &serverList{timeout: exchangeTimeout}
	for _, url := range urls {
		address, err := hostAndPort(url)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(r.all, address) {
			r.all = append(r.all, address)
		}
	}
	r.resetTimeout()
	return r, nil
}

func (r *serverList) current() server { return server{address: r.all[0], timeout: r.timeout} }

func (r *serverList) failOver() { r.all = slices.Concat(r.all[1:], r.all[:1]) }

func (r *serverList) resetTimeout() {
	if len(r.all) > 1 {
		r.timeout = failoverTimeout
	}
}

// adjustTimeout takes the failures of a round. If no server has answered in time, the network may be slow, so the timeout grows.
func (r *serverList) adjustTimeout(failures []error) {
	if slices.ContainsFunc(failures, func(err error) bool { return transport.Code(err) != 0 }) {
		r.resetTimeout()
	} else if slices.ContainsFunc(failures, os.IsTimeout) {
		r.timeout = min(2*r.timeout, exchangeTimeout)
	}
}

// missedPings is how many pings' worth of silence ends a connection. Three make the grace period.
// With another server to fail over to it is half of that, which leaves the other half for reconnecting.
func (r *serverList) missedPings() float64 {
	if len(r.all) > 1 {
		return 1.5
	}
	return 3
}
