package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

type workload func(*server) error

func comparison() []workload {
	return []workload{
		idle, latency, fanOut(1000, 100), create("1 client", 500, 1), create("32 clients", 10_000, 32),
		get, list, selectByLabel, peak, restart,
	}
}

func atScale(objects, watchers int) []workload {
	return []workload{
		settle("at the start"), fanOut(watchers, 30), create("32 clients", objects, 32), get, list, selectByLabel, pageThrough,
		peak, settle("afterwards"), restart,
	}
}

const (
	endpoints = "/api/v1/namespaces/default/endpoints"
	shards    = 100
)

// settle gives the server the time to finish its start, or to hand memory back.
func settle(when string) workload {
	return func(s *server) error {
		time.Sleep(15 * time.Second)
		u, err := s.usage()
		s.figures.addMemory("memory "+when, u.memory)
		return err
	}
}

func idle(s *server) error {
	if err := settle("when idle")(s); err != nil {
		return err
	}
	c, err := s.costOf(func() error {
		time.Sleep(20 * time.Second)
		return nil
	})
	s.figures.add("CPU when idle, ms a minute", c.cpu.Seconds()*1000/c.elapsed.Minutes())
	if s.datastore != nil {
		s.figures.add("PostgreSQL's CPU when idle, ms a minute", c.datastoreCPU.Seconds()*1000/c.elapsed.Minutes())
	}
	s.figures.add("disk writes when idle, KiB a minute", c.diskKiB/c.elapsed.Minutes())
	return err
}

func peak(s *server) error {
	u, err := s.usage()
	s.figures.addMemory("peak memory", u.peak)
	return err
}

func restart(s *server) error {
	s.kill()
	began := time.Now()
	err := s.start()
	s.figures.add("ready after kill -9, ms", time.Since(began).Seconds()*1000)
	return err
}

// endpointsBody is about 1.3 KiB once it is stored.
func endpointsBody(i int) string {
	addresses := make([]string, 6)
	for n := range addresses {
		addresses[n] = fmt.Sprintf(`{"ip":"198.18.%d.%d","nodeName":"board-%d",`+
			`"targetRef":{"kind":"Pod","namespace":"default","name":"service-%d-%[3]d"}}`, n, 1+i%250, n, i)
	}
	return fmt.Sprintf(`{"metadata":{"name":"service-%d","labels":{"app":"service-%[1]d","shard":"%d"}},`+
		`"subsets":[{"addresses":[%s],"ports":[{"name":"http","port":80}]}]}`,
		i, i%shards, strings.Join(addresses, ","))
}

func create(by string, count, clients int) workload {
	return func(s *server) error {
		c, err := s.costOf(func() error {
			return parallelize(count, clients, func(i int) error {
				_, err := s.at(i).call("POST", endpoints, "application/json", endpointsBody(s.objects+i))
				return err
			})
		})
		s.objects += count
		s.figures.add("creates by "+by+", /s", float64(count)/c.elapsed.Seconds())
		s.figures.add("disk per create by "+by+", KiB", c.diskKiB/float64(count))
		if s.datastore != nil && clients > 1 {
			s.figures.add("CPU per create, µs", float64(c.cpu.Microseconds())/float64(count))
			s.figures.add("PostgreSQL's CPU per create, µs", float64(c.datastoreCPU.Microseconds())/float64(count))
		}
		return err
	}
}

// update gives so many of the objects another port.
func update(count int) workload {
	return func(s *server) error {
		began := time.Now()
		err := parallelize(count, 32, func(i int) error {
			body := strings.Replace(endpointsBody(i), `"port":80`, `"port":81`, 1)
			_, err := s.at(i).call("PUT", fmt.Sprint(endpoints, "/service-", i), "application/json", body)
			return err
		})
		s.figures.add("updates by 32 clients, /s", float64(count)/time.Since(began).Seconds())
		return err
	}
}

func get(s *server) error {
	const count, stride = 20_000, 7919 // a prime, which scatters the names
	began := time.Now()
	err := parallelize(count, 32, func(i int) error {
		_, err := s.at(i).call("GET", fmt.Sprint(endpoints, "/service-", i*stride%s.objects), "", "")
		return err
	})
	s.figures.add("gets by 32 clients, /s", count/time.Since(began).Seconds())
	return err
}

// timeLists returns how many stored objects a second some lists went through. It checks the last of them.
func (s *server) timeLists(query string, count, wantItems int) (float64, error) {
	var reply []byte
	began := time.Now()
	err := parallelize(count, 1, func(i int) (err error) {
		reply, err = s.at(i).call("GET", endpoints+query, "", "")
		return err
	})
	rate := float64(count*s.objects) / time.Since(began).Seconds()
	if got := bytes.Count(reply, []byte(`"subsets":[`)); err == nil && got != wantItems {
		err = fmt.Errorf("the list %q has %d items, not %d", query, got, wantItems)
	}
	return rate, err
}

func list(s *server) error {
	rate, err := s.timeLists("", 5, s.objects)
	s.figures.add("whole list, thousand objects /s", rate/1000)
	return err
}

func selectByLabel(s *server) error {
	rate, err := s.timeLists("?labelSelector=shard%3D7", 30, s.objects/shards)
	s.figures.add("list of 1% by label, thousand searched /s", rate/1000)
	return err
}

func pageThrough(s *server) error {
	var waited time.Duration
	listed := 0
	for token := ""; token != "" || listed == 0; {
		began := time.Now()
		reply, err := s.call("GET", endpoints+"?limit=500&continue="+token, "", "")
		waited += time.Since(began)
		if err != nil {
			return err
		}
		var page struct {
			Metadata struct{ Continue string }
			Items    []struct{}
		}
		if err := json.Unmarshal(reply, &page); err != nil || len(page.Items) == 0 {
			return fmt.Errorf("a page is empty or broken: %.200s", reply)
		}
		token = page.Metadata.Continue
		listed += len(page.Items)
	}
	if listed != s.objects {
		return fmt.Errorf("the pages held %d objects, not %d", listed, s.objects)
	}
	s.figures.add("pages of 500, thousand objects /s", float64(listed)/waited.Seconds()/1000)
	return nil
}
