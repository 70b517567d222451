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
	gauge := func(name string, value float64, help string) { send(prometheus.GaugeValue, name, value, help) }
	state := read()
	store, watches := state.Store, state.Watches
	oneIf := map[bool]float64{true: 1}
	gauge("database_size_bytes", float64(store.FileBytes), "Size of the database file.")
	gauge("database_wal_size_bytes", float64(store.WALBytes), "Size of the write-ahead log.")
	gauge("database_memory_size_bytes", float64(store.MemoryBytes), "Size of the resources that are kept in memory alone.")
	gauge("database_full", oneIf[store.Shortage != nil], "1 while writes are refused for lack of room.")
	gauge("database_fault", oneIf[store.Fault != nil], "1 if a file of the database is lost, or damaged beyond single objects.")
	gauge("damaged_objects", float64(store.DamagedObjects), "Objects that are known to fail their checksums.")
	gauge("leading", oneIf[store.IsLeading], "1 while this server runs the controllers.")
	gauge("commit_running_seconds", store.CommittingFor.Seconds(), "Age of the commit in progress, or 0.")
	gauge("queued_writes", float64(store.QueuedWrites), "Writes that wait for a commit.")
	gauge("watchers_behind", float64(watches.Behind), "Watchers that have events waiting for them.")
	gauge("watcher_lag_revisions", float64(watches.Lag), "Revisions between the newest and the watcher that is furthest behind.")

	// The rest is left out on a kernel that does not report it.
	self, err := procfs.Self()
	if err != nil {
		return
	}
	if status, err := self.NewStatus(); err == nil {
		gauge("anonymous_memory_bytes", float64(status.RssAnon),
			"The process's own memory: what is resident, less the pages of files such as the binary, which the kernel can drop.")
	}
	if io, err := self.IO(); err == nil {
		send(prometheus.CounterValue, "disk_written_bytes_total", float64(io.WriteBytes),
			"Bytes that this process has sent to storage, by the kernel's count.")
	}
}
