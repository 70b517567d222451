package agent

import (
	"os"
	"slices"
	"time"

	"github.com/coracle/coracle/client/internal/link"
)

// hurriedTimeout replaces exchangeTimeout when there is another server to turn to.
const hurriedTimeout = 3 * time.Second

// rota is the servers of one cluster. The agent stays with one until that fails it, and then takes the next.
type rota struct {
	all      []string // hosts and ports, with the one in use first
	patience time.Duration
}

func newRota(urls []string) (*rota, error) {
	if len(urls) == 0 {
		return nil, errNoServer
	}
	r := &rota{patience: exchangeTimeout}
	for _, url := range urls {
		address, err := hostAndPort(url)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(r.all, address) {
			r.all = append(r.all, address)
		}
	}
	r.hurry()
	return r, nil
}

func (r *rota) current() server { return server{address: r.all[0], patience: r.patience} }

func (r *rota) moveOn() { r.all = slices.Concat(r.all[1:], r.all[:1]) }

func (r *rota) hurry() {
	if len(r.all) > 1 {
		r.patience = hurriedTimeout
	}
}

// learnFrom takes the failures of a round. If no server has answered in time, the link may be slow, and they get longer.
func (r *rota) learnFrom(failures []error) {
	if slices.ContainsFunc(failures, func(err error) bool { return link.Code(err) != 0 }) {
		r.hurry()
	} else if slices.ContainsFunc(failures, os.IsTimeout) {
		r.patience = min(2*r.patience, exchangeTimeout)
	}
}

// missedPings is how many pings' worth of silence ends a connection. Three make the grace period.
// With another server to turn to it is half of that, and the other half is for getting there.
func (r *rota) missedPings() float64 {
	if len(r.all) > 1 {
		return 1.5
	}
	return 3
}
