package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/procfs"

	"github.com/coracle/coracle/scripts/postgres"
)

// measureOnPostgres gives each column in turn a new database in one private instance.
func measureOnPostgres(ours program, rounds int) (err error) {
	instance, err := postgres.Start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, instance.Close()) }()
	store := &datastore{Instance: instance}
	if store.conn, err = pgx.Connect(context.Background(), instance.URL); err != nil {
		return err
	}
	defer func() { _ = store.conn.Close(context.Background()) }()
	columns := []column{
		{name: "1 server", program: ours.with("--datastore", store.url())},
		{name: "3 servers", program: ours.with("--datastore", store.url()), extraServers: 2},
	}
	if isPeerInstalled() {
		columns = append(columns, column{name: peerName, program: program(peer).with(store.url()), isBaseline: true})
	}
	for i := range columns {
		columns[i].datastore = store
		columns[i].suite = []workload{
			idle, latency, create("1 client", 500, 1), create("32 clients", 10_000, 32), update(5000), get, list, selectByLabel, peak,
		}
	}
	fmt.Println("On PostgreSQL. Memory and CPU are the sum of the servers' own, and the disk is PostgreSQL's WAL.")
	return measureAndReport(columns, rounds)
}

// datastore is a PostgreSQL that holds the database of one server at a time.
type datastore struct {
	*postgres.Instance
	conn *pgx.Conn
}

func (d *datastore) url() string { return strings.Replace(d.URL, "/postgres?", "/bench?", 1) }

// recreate replaces the database, so that the next server is not charged for vacuuming or writing out the last one's data.
func (d *datastore) recreate() error {
	for _, statement := range []string{`DROP DATABASE IF EXISTS bench WITH (FORCE)`, `CREATE DATABASE bench`, `CHECKPOINT`} {
		if _, err := d.conn.Exec(context.Background(), statement); err != nil {
			return err
		}
	}
	return nil
}

// addUsage counts all of PostgreSQL's processes. The time of one that has exited is added to its parent's.
// For the disk it takes the growth of the WAL, since the tables are written out minutes later.
func (d *datastore) addUsage(u *usage) error {
	all, err := procfs.AllProcs()
	if err != nil {
		return err
	}
	for _, process := range all {
		if stat, err := process.Stat(); err == nil && (stat.PID == d.Pid() || stat.PPID == d.Pid()) {
			u.datastoreCPU += time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * 10 * time.Millisecond
		}
	}
	return d.conn.QueryRow(context.Background(), `SELECT (pg_current_wal_insert_lsn() - '0/0')::float8 / 1024`).Scan(&u.diskKiB)
}

// addServer starts one more server of the same program, in a directory of its own.
func (s *server) addServer() error {
	other := &server{program: s.program, peaks: s.peaks, dir: s.dir + "/server" + strconv.Itoa(len(s.others)+2)}
	s.others = append(s.others, other)
	err := other.start()
	s.pids = append(s.pids, other.pids...)
	return err
}

// at returns the client for the i-th of some requests, which go to the servers in turn.
func (s *server) at(i int) *client {
	if turn := i % (1 + len(s.others)); turn > 0 {
		return s.others[turn-1].client
	}
	return s.client
}
