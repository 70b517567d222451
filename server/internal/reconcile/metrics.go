package reconcile

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

type metrics struct {
	durations prometheus.Histogram
	errors    prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer, controller string, queueDepth func() int) metrics {
	labels := prometheus.Labels{"controller": controller}
	m := metrics{
		durations: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "coracle_controller_reconcile_duration_seconds", Help: "Time that a controller took for one key.",
			ConstLabels: labels, Buckets: []float64{.001, .01, .1, 1, 10},
		}),
		errors: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "coracle_controller_reconcile_errors_total", Help: "Reconciles that failed.", ConstLabels: labels,
		}),
	}
	depth := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "coracle_controller_queue_depth", Help: "Keys that are due and wait for a worker.", ConstLabels: labels,
	}, func() float64 { return float64(queueDepth()) })
	registerer.MustRegister(m.durations, m.errors, depth)
	return m
}

func (m metrics) observe(took time.Duration, err error) {
	m.durations.Observe(took.Seconds())
	if err != nil {
		m.errors.Inc()
	}
}
