// Package metrics keeps one server's metrics and serves them to Prometheus. Its types are safe for concurrent use.
//
// Nothing here runs between scrapes, and a scrape never touches the disk.
package metrics

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/coracle/coracle/server/internal/release"
)

// maxScrapes bounds the scrapes in flight, each of which holds a copy of every metric.
const maxScrapes = 8

// Metrics has a registry of its own, so that a program can embed several servers and keep its own metrics apart.
type Metrics struct {
	Requests *Requests
	registry *prometheus.Registry
	commits  prometheus.Histogram
	writes   prometheus.Counter
}

// timeBuckets run from a read in memory to a card that stalls.
func timeBuckets() []float64 {
	return []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 30}
}

// New returns metrics that call read at each scrape.
func New(read func() State) *Metrics {
	m := &Metrics{
		Requests: newRequests(),
		registry: prometheus.NewRegistry(),
		commits: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "coracle_commit_duration_seconds", Help: "Time to commit a transaction of writes, with its sync.",
			Buckets: timeBuckets(),
		}),
		writes: prometheus.NewCounter(prometheus.CounterOpts{Name: "coracle_commit_writes_total", Help: "Writes in those transactions."}),
	}
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "coracle_build_info", Help: "The release, as a label.",
		ConstLabels: prometheus.Labels{"version": release.Info().GitVersion},
	})
	build.Set(1)
	m.registry.MustRegister(m.Requests.total, m.Requests.duration, m.commits, m.writes, build, stateCollector(read),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Registerer is where other parts of the server add their metrics.
func (m *Metrics) Registerer() prometheus.Registerer { return m.registry }

// CountWatches says how to count the clients' open watches. It is called once.
func (m *Metrics) CountWatches(count func() int) {
	m.addGauge("coracle_open_watches", "Watches that clients have open.", count)
}

// CountAgents says how to count the connected agents. It is called once.
func (m *Metrics) CountAgents(count func() int) {
	m.addGauge("coracle_connected_agents", "Agents that have a socket open.", count)
}

func (m *Metrics) addGauge(name, help string, count func() int) {
	read := func() float64 { return float64(count()) }
	m.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read))
}

// ObserveCommit records a transaction.
func (m *Metrics) ObserveCommit(writes int, took time.Duration) {
	m.commits.Observe(took.Seconds())
	m.writes.Add(float64(writes))
}

// Handler answers scrapes, and gives up on a client that has not taken its answer within stallTimeout.
func (m *Metrics) Handler(stallTimeout time.Duration, logger *slog.Logger) http.Handler {
	scrape := promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes,
		DisableCompression:  true, // a compressor takes over a megabyte
		ErrorHandling:       promhttp.ContinueOnError,
		ErrorLog:            slog.NewLogLogger(logger.Handler(), slog.LevelDebug), // mostly clients that have gone
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if http.NewResponseController(w).SetWriteDeadline(time.Now().Add(stallTimeout)) == nil {
			scrape.ServeHTTP(w, r)
		}
	})
}
