package main

import (
	"fmt"
	"path/filepath"
	"sync"
	"time"
)

// measureMixed runs the mixed load on a binary, and on others in turn to compare it with.
func measureMixed(binary string, others []string, rounds int) error {
	suite := []workload{create("32 clients", 10_000, 32), mixed, peak}
	var columns []column
	for _, path := range append(others, binary) {
		columns = append(columns, column{name: filepath.Base(path), program: coracle(path), suite: suite, isBaseline: len(others) > 0})
	}
	return measureAndReport(columns, rounds)
}

// mixed has reads, writes and watches compete, as they do in a cluster. A shortcut that helps only
// a loop of one kind of request shows no gain here.
func mixed(s *server) error {
	const requests, clients, watchers, stride = 20_000, 16, 50, 7919
	for shard := range watchers {
		conn, err := s.watch(fmt.Sprint(endpoints, "?watch=true&labelSelector=shard%3D", shard))
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		go func() {
			for err := error(nil); err == nil; {
				_, _, err = conn.ReadMessage()
			}
		}()
	}
	var mu sync.Mutex
	delaysMs := map[string][]float64{}
	c, err := s.costOf(func() error {
		return parallelize(requests, clients, func(i int) (err error) {
			object, kind, began := i*stride%s.objects, "write", time.Now()
			switch share := i % 50; {
			case share < 30:
				kind = "get"
				_, err = s.call("GET", fmt.Sprint(endpoints, "/service-", object), "", "")
			case share < 44:
				patch := fmt.Sprintf(`{"metadata":{"annotations":{"turn":"%d"}}}`, i)
				_, err = s.call("PATCH", fmt.Sprint(endpoints, "/service-", object), "application/merge-patch+json", patch)
			case share < 49:
				_, err = s.call("POST", endpoints, "application/json", endpointsBody(s.objects+i))
			default:
				kind = "list by label"
				_, err = s.call("GET", fmt.Sprint(endpoints, "?labelSelector=app%3Dservice-", object), "", "")
			}
			mu.Lock()
			defer mu.Unlock()
			delaysMs[kind] = append(delaysMs[kind], time.Since(began).Seconds()*1000)
			return err
		})
	})
	if err != nil {
		return err
	}
	s.figures.add("mixed requests, /s", requests/c.elapsed.Seconds())
	s.figures.add("CPU per mixed request, µs", float64(c.cpu.Microseconds())/requests)
	for _, kind := range []string{"get", "write", "list by label"} {
		s.figures.add("a "+kind+" among them, median ms", median(delaysMs[kind]))
	}
	s.figures.add("disk per write among them, KiB", c.diskKiB/float64(len(delaysMs["write"])))
	return nil
}
