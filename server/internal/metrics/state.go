package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/procfs"

	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

// State is the server at the moment of a scrape.
type State struct {
	Store   sqlstore.Health
	Watches watchhub.Stats
}

type stateCollector func() State

// Describe announces nothing, because the registry asks before there is a store to read.
func (stateCollector) Describe(chan<- *prometheus.Desc) {}

func (read stateCollector) Collect(out chan<- prometheus.Metric) {
	send := func(kind prometheus.ValueType, name string, value float64, help string) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("coracle_"+name, help, nil, nil), kind, value)
	}
	const gauge = prometheus.GaugeValue
	state, number := read(), map[bool]float64{true: 1}
	send(gauge, "database_size_bytes", float64(state.Store.FileBytes), "Size of the database file.")
	send(gauge, "database_wal_size_bytes", float64(state.Store.WALBytes), "Size of the write-ahead log.")
	send(gauge, "database_memory_size_bytes", float64(state.Store.MemoryBytes), "Size of the resources that are kept in memory alone.")
	send(gauge, "database_full", number[state.Store.Shortage != nil], "1 while writes are refused for lack of room.")
	send(gauge, "database_fault", number[state.Store.Fault != nil], "1 if a file of the database is lost, or damaged beyond single objects.")
	send(gauge, "damaged_objects", float64(state.Store.DamagedObjects), "Objects that are known to fail their checksums.")
	send(gauge, "leading", number[state.Store.IsLeading], "1 while this server runs the controllers.")
	send(gauge, "commit_running_seconds", state.Store.CommittingFor.Seconds(), "Age of the commit in progress, or 0.")
	send(gauge, "queued_writes", float64(state.Store.QueuedWrites), "Writes that wait for a commit.")
	send(gauge, "watchers_behind", float64(state.Watches.Behind), "Watchers that have events waiting for them.")
	send(gauge, "watcher_lag_revisions", float64(state.Watches.Lag), "Revisions between the newest and the watcher that is furthest behind.")

	// A kernel that keeps no such account leaves the figure out.
	if self, err := procfs.Self(); err == nil {
		if account, err := self.IO(); err == nil {
			send(prometheus.CounterValue, "disk_written_bytes_total", float64(account.WriteBytes), "Bytes that this process has sent to storage, by the kernel's count.")
		}
	}
}
