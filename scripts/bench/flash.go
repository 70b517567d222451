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
	duration = duration.Truncate(renewEvery)
	if duration <= 0 {
		return fmt.Errorf("the duration must be at least %s", renewEvery)
	}
	isRoot := os.Geteuid() == 0
	if !isRoot {
		log.Print("without root there is no count at a device, and /proc leaves out the file system's journal and metadata")
	}
	plain, inMemory := coracle(binary), coracle(binary).with("--in-memory", "events,leases")
	columns := []column{
		{name: "idle", program: plain, suite: []workload{heartbeats(0, duration)}},
		{name: "idle, --in-memory", program: inMemory, suite: []workload{heartbeats(0, duration)}},
		{name: "ten nodes", program: plain, suite: []workload{heartbeats(10, duration)}},
		{name: "ten nodes, --in-memory", program: inMemory, suite: []workload{heartbeats(10, duration)}},
	}
	log.Printf("measuring for %s", duration)
	var running errgroup.Group
	for i := range columns {
		columns[i].onLoopDevice = isRoot
		running.Go(columns[i].measure)
	}
	if err := running.Wait(); err != nil {
		return err
	}
	return report(os.Stdout, columns)
}

func heartbeats(nodes int, duration time.Duration) workload {
	return func(s *server) error {
		held := make([]coordinationv1.Lease, nodes)
		for i := range held {
			name := fmt.Sprint("board-", i)
			held[i].Name = name
			held[i].Spec = coordinationv1.LeaseSpec{HolderIdentity: &name, LeaseDurationSeconds: new(int32(40))}
			_, err := s.call("POST", "/api/v1/nodes", "application/json", fmt.Sprintf(`{"metadata":{"name":%q}}`, name))
			if err := errors.Join(err, s.renew("POST", leases, &held[i])); err != nil {
				return err
			}
		}
		time.Sleep(renewEvery) // for the controllers to finish what the start has set off
		before, err := s.deviceWrittenKiB()
		if err != nil {
			return err
		}
		c, err := s.costOf(func() error { return s.renewInTurn(held, duration) })
		if err != nil {
			return err
		}
		after, err := s.deviceWrittenKiB()
		days := duration.Hours() / 24
		s.figures.add("written by the process, MiB a day", c.diskKiB/1024/days)
		if s.device != nil {
			s.figures.add("written to the device, MiB a day", (after-before)/1024/days)
		}
		return err
	}
}

func (s *server) deviceWrittenKiB() (float64, error) {
	if s.device == nil {
		return 0, nil
	}
	return s.device.writtenKiB(s.dir)
}

// renewInTurn spreads the renewals evenly, so that no two share a commit.
func (s *server) renewInTurn(held []coordinationv1.Lease, duration time.Duration) error {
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

func (s *server) renew(method, path string, lease *coordinationv1.Lease) error {
	lease.Spec.RenewTime = new(metav1.NowMicro())
	body, err := json.Marshal(lease)
	if err != nil {
		return err
	}
	stored, err := s.call(method, path, "application/json", string(body))
	if err != nil {
		return err
	}
	return json.Unmarshal(stored, lease)
}
