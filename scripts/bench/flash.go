package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	leases     = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
	renewEvery = 10 * time.Second
)

// measureFlash runs four servers at once in real time, and scales what they write to a day.
func measureFlash(binary string, duration time.Duration) error {
	if duration = duration.Truncate(renewEvery); duration <= 0 {
		return fmt.Errorf("the duration must be at least %s", renewEvery)
	}
	hasCard := os.Geteuid() == 0
	if !hasCard {
		log.Print("without root there is no count at a device, and /proc leaves out the file system's journal and metadata")
	}
	plain, spared := coracle(binary), coracle(binary).with("--in-memory", "events,leases")
	columns := []column{
		{name: "idle", program: plain, suite: []workload{heartbeats(0, duration)}},
		{name: "idle, --in-memory", program: spared, suite: []workload{heartbeats(0, duration)}},
		{name: "ten nodes", program: plain, suite: []workload{heartbeats(10, duration)}},
		{name: "ten nodes, --in-memory", program: spared, suite: []workload{heartbeats(10, duration)}},
	}
	log.Printf("measuring for %s", duration)
	var running errgroup.Group
	for i := range columns {
		columns[i].onCard = hasCard
		running.Go(columns[i].measure)
	}
	if err := running.Wait(); err != nil {
		return err
	}
	return report(os.Stdout, columns)
}

func heartbeats(nodes int, duration time.Duration) workload {
	return func(s *subject) error {
		held := make([]coordinationv1.Lease, nodes)
		for i := range held {
			name := fmt.Sprint("board-", i)
			held[i].Name, held[i].Spec = name, coordinationv1.LeaseSpec{HolderIdentity: &name, LeaseDurationSeconds: new(int32(40))}
			_, err := s.call("POST", "/api/v1/nodes", "application/json", fmt.Sprintf(`{"metadata":{"name":%q}}`, name))
			if err := errors.Join(err, s.renew("POST", leases, &held[i])); err != nil {
				return err
			}
		}
		time.Sleep(renewEvery) // for the controllers to finish what the start has set off
		before, err := s.cardKiB()
		if err != nil {
			return err
		}
		c, err := s.costOf(func() error { return s.renewInTurn(held, duration) })
		if err != nil {
			return err
		}
		after, err := s.cardKiB()
		days := duration.Hours() / 24
		s.figures.add("written by the process, MiB a day", c.diskKiB/1024/days)
		if s.card != nil {
			s.figures.add("written to the device, MiB a day", (after-before)/1024/days)
		}
		return err
	}
}

func (s *subject) cardKiB() (float64, error) {
	if s.card == nil {
		return 0, nil
	}
	return s.card.writtenKiB(s.dir)
}

// renewInTurn spreads the renewals evenly, so that no two share a commit.
func (s *subject) renewInTurn(held []coordinationv1.Lease, duration time.Duration) error {
	began := time.Now()
	for turn := range len(held) * int(duration/renewEvery) {
		time.Sleep(time.Until(began.Add(time.Duration(turn) * renewEvery / time.Duration(len(held)))))
		lease := &held[turn%len(held)]
		if err := s.renew("PUT", leases+"/"+lease.Name, lease); err != nil {
			return err
		}
	}
	time.Sleep(time.Until(began.Add(duration)))
	return nil
}

func (s *subject) renew(method, path string, lease *coordinationv1.Lease) error {
	lease.Spec.RenewTime = new(metav1.NowMicro())
	body, err := json.Marshal(lease)
	if err == nil {
		body, err = s.call(method, path, "application/json", string(body))
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(body, lease)
}
