package main

import (
	"context"
	"net"
	"sync/atomic"
)

// socketStyle is how watchers connect, and what they watch.
type socketStyle struct {
	compressed, multiplexed bool
	// status is that of the watched node.
	status string
}

// boardStatus is about what an agent reports.
const boardStatus = `{"capacity":{"cpu":"4","memory":"3885332Ki"},
	"addresses":[{"type":"InternalIP","address":"198.18.0.7"},{"type":"Hostname","address":"greenhouse-7"}],
	"nodeInfo":{"architecture":"arm64","operatingSystem":"linux","osImage":"Debian GNU/Linux 12 (bookworm)","kernelVersion":"6.6.51-v8",
		"machineID":"5f0c1d7a9e3b48a6b2c4d8e1f7a03b59","bootID":"0b7e6c52-41d9-4f3a-9c85-e2a7d1f04b63"}}`

// measureSockets compares compressed and multiplexed websockets with a plain one.
func measureSockets(ours program, rounds int) error {
	var columns []column
	for i, name := range []string{"one watch", "one watch, compressed", "/watch", "/watch, compressed"} {
		style := func(s *server) error {
			s.style = socketStyle{compressed: i%2 == 1, multiplexed: i >= 2, status: boardStatus}
			return nil
		}
		suite := []workload{style, settle("at the start"), latency, fanOut(1000, 100)}
		columns = append(columns, column{name: name, program: ours, suite: suite})
	}
	return measureAndReport(columns, rounds)
}

// dialCounted adds the bytes that arrive, under TLS, to a total.
func dialCounted(total *atomic.Int64) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return countedConn{conn, total}, err
	}
}

type countedConn struct {
	net.Conn
	total *atomic.Int64
}

func (c countedConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	c.total.Add(int64(n))
	return n, err
}
