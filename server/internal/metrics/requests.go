package metrics

import (
	"slices"
	"strconv"
	"sync"
	"time"
	"unique"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/coracle/coracle/resources"
)

// verbs are the values of that label. The first is for whatever is not a request for a resource, such as discovery or a probe.
func verbs() []string {
	return []string{"other", "get", "list", "create", "update", "patch", "delete", "deletecollection", "watch", "connect"}
}

// Target is what a request is counted under. It holds none of a client's text, so the labels are bounded.
// The zero value is for whatever is not a request for a resource.
type Target struct {
	names unique.Handle[names]
	verb  uint8 // its position among the verbs
}

// names are strings and not a *Resource, which would keep a deleted definition in memory.
type names struct{ group, resource, subresource string }

// TargetOf returns the target of a request for a resource, or for a subresource that it has.
func TargetOf(resource *resources.Resource, subresource, verb string) Target {
	return Target{
		names: unique.Make(names{resource.GroupVersion.Group, resource.Plural, subresource}),
		verb:  uint8(max(0, slices.Index(verbs(), verb))),
	}
}

func (t Target) labels() []string {
	var n names
	if t.names != (unique.Handle[names]{}) {
		n = t.names.Value()
	}
	return []string{verbs()[t.verb], n.group, n.resource, n.subresource}
}

// Requests counts and times requests. It resolves labels once for each series, and from then on allocates nothing.
type Requests struct {
	total    *prometheus.CounterVec
	duration *prometheus.HistogramVec

	mu     sync.RWMutex
	series map[seriesKey]series
}

// seriesKey has no padding inside it, so that it is hashed in one go.
type seriesKey struct {
	names unique.Handle[names]
	verb  uint16
	code  uint16
}

type series struct {
	total    prometheus.Counter
	duration prometheus.Observer // nil for streams, which last as long as their clients like
}

func newRequests() *Requests {
	labels := []string{"verb", "group", "resource", "subresource"}
	return &Requests{
		total: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "coracle_requests_total", Help: "Requests that have been answered.",
		}, append(labels, "code")),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "coracle_request_duration_seconds", Help: "Time to answer a request, other than a watch or a proxied one.",
			Buckets: timeBuckets(),
		}, labels),
		series: map[seriesKey]series{},
	}
}

// Observe records a request that has been answered.
func (r *Requests) Observe(target Target, code int, took time.Duration) {
	key := seriesKey{target.names, uint16(target.verb), uint16(code)}
	r.mu.RLock()
	s, isKnown := r.series[key]
	r.mu.RUnlock()
	if !isKnown {
		s.total = r.total.WithLabelValues(append(target.labels(), strconv.Itoa(code))...)
		if verb := verbs()[target.verb]; verb != "watch" && verb != "connect" {
			s.duration = r.duration.WithLabelValues(target.labels()...)
		}
		r.mu.Lock()
		r.series[key] = s
		r.mu.Unlock()
	}
	s.total.Inc()
	if s.duration != nil {
		s.duration.Observe(took.Seconds())
	}
}
