package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gorilla/websocket"
)

func latency(s *server) error {
	result, err := s.broadcast("latency", 1, 300)
	if err == nil {
		s.figures.add("from a patch to its event, median ms", median(result.delaysMs))
	}
	return err
}

func fanOut(watchers, changes int) workload {
	return func(s *server) error {
		before, err := s.usage()
		if err != nil {
			return err
		}
		result, err := s.broadcast("fan-out", watchers, changes)
		s.figures.add("CPU per event per websocket, µs", float64(result.cpu.Microseconds())/float64(watchers*changes))
		s.figures.add("bytes per event per websocket", float64(result.bytes)/float64(watchers*changes))
		s.figures.add("memory per websocket, own KiB", (result.memory.anonymousMiB-before.memory.anonymousMiB)*1024/float64(watchers))
		s.figures.add("memory per websocket, resident KiB", (result.memory.residentMiB-before.memory.residentMiB)*1024/float64(watchers))
		return err
	}
}

type broadcastResult struct {
	cost
	delaysMs []float64
	bytes    int64
}

// broadcast patches a node's status at a steady pace while websockets watch it. A missing or misplaced event is an error.
// Of several servers, the first takes the patches, and a lone watcher is on the second.
func (s *server) broadcast(node string, watchers, changes int) (result broadcastResult, err error) {
	body := fmt.Sprintf(`{"metadata":{"name":%q},"status":%s}`, node, cmp.Or(s.style.status, "{}"))
	created, err := s.call("POST", "/api/v1/nodes", "application/json", body)
	if err != nil {
		return result, err
	}
	var stored struct {
		Metadata struct{ ResourceVersion string }
	}
	if err := json.Unmarshal(created, &stored); err != nil {
		return result, err
	}
	conns := make([]*websocket.Conn, watchers)
	defer func() {
		for _, conn := range conns {
			if conn != nil {
				_ = conn.Close()
			}
		}
	}()
	arrivals := make([][]time.Time, watchers)
	received := make(chan error, watchers)
	err = parallelize(watchers, 8, func(i int) (err error) {
		conns[i], err = s.at(i + 1).watch("/api/v1/nodes?watch=true&resourceVersion=" + stored.Metadata.ResourceVersion)
		if err != nil {
			return err
		}
		arrivals[i] = make([]time.Time, changes)
		go func() { received <- receive(conns[i], arrivals[i]) }()
		return nil
	})
	if err != nil {
		return result, err
	}

	sent := make([]time.Time, changes)
	before := s.received.Load()
	result.cost, err = s.costOf(func() (err error) {
		pace := time.NewTicker(max(10*time.Millisecond, time.Duration(watchers)*100*time.Microsecond))
		defer pace.Stop()
		for i := range sent {
			<-pace.C
			sent[i] = time.Now()
			patch := fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":"True","message":"change %d"}]}}`, i)
			if _, err := s.call("PATCH", "/api/v1/nodes/"+node+"/status", "application/strategic-merge-patch+json", patch); err != nil {
				return err
			}
		}
		for range watchers {
			err = errors.Join(err, <-received)
		}
		return err
	})
	if err != nil {
		return result, err
	}
	result.bytes = s.received.Load() - before
	for i, arrival := range slices.Concat(arrivals...) {
		result.delaysMs = append(result.delaysMs, arrival.Sub(sent[i%changes]).Seconds()*1000)
	}
	return result, nil
}

func receive(conn *websocket.Conn, arrivals []time.Time) error {
	if err := conn.SetReadDeadline(time.Now().Add(5 * time.Minute)); err != nil {
		return err
	}
	for i := range arrivals {
		_, event, err := conn.ReadMessage()
		arrivals[i] = time.Now()
		if err != nil {
			return err
		}
		if !bytes.Contains(event, fmt.Appendf(nil, `"change %d"`, i)) {
			return fmt.Errorf("wanted change %d, got %.300s", i, event)
		}
	}
	return nil
}
