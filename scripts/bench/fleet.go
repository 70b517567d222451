package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const fleetSize = 1000

func measureFleet(ours program, rounds int) error {
	suite := []workload{settle("with no agents"), runFleet}
	return measureAndReport([]column{{name: fmt.Sprint(fleetSize, " agents"), program: ours, suite: suite}}, rounds)
}

func runFleet(s *server) error {
	ctx, stop := context.WithCancel(context.Background())
	agents := new(simulatedFleet)
	defer agents.running.Wait()
	defer stop()
	agents.client.Store(s.client)
	if _, err := s.fleetPhase("join", s.joinFleet); err != nil {
		return err
	}
	if _, err := s.fleetPhase("first connection", func() error {
		agents.start(ctx)
		return s.awaitFleet(corev1.ConditionTrue)
	}); err != nil {
		return err
	}
	if err := s.steadyFleet(); err != nil {
		return err
	}
	for _, work := range []func(*simulatedFleet) error{s.reconnectFleet, s.restartUnderFleet} {
		if err := work(agents); err != nil {
			return err
		}
	}
	_, err := s.fleetPhase("all die, until Unknown", func() error {
		stop()
		return s.awaitFleet(corev1.ConditionUnknown)
	})
	return err
}

func (s *server) steadyFleet() error {
	const settle, span = 20 * time.Second, time.Minute
	time.Sleep(settle)
	before, err := s.headRevision()
	if err != nil {
		return err
	}
	c, err := s.costOf(func() error {
		time.Sleep(span)
		return nil
	})
	if err != nil {
		return err
	}
	after, err := s.headRevision()
	s.figures.addMemory("steady: memory", c.memory)
	s.figures.add("steady: CPU, % of a core", 100*c.cpu.Seconds()/c.elapsed.Seconds())
	s.figures.add("steady: to disk in a minute, KiB", c.diskKiB)
	s.figures.add("steady: writes", float64(after-before))
	return err
}

func (s *server) reconnectFleet(agents *simulatedFleet) error {
	const name = "all reconnect"
	before, err := s.fleetPhase(name, agents.reconnect)
	if err != nil {
		return err
	}
	return s.countFlaps(name, before)
}

func (s *server) restartUnderFleet(agents *simulatedFleet) error {
	const name = "restart"
	before, err := s.headRevision()
	if err != nil {
		return err
	}
	reported := agents.reports.Load()
	s.kill()
	if err := s.start(); err != nil {
		return err
	}
	if _, err := s.fleetPhase(name, func() error {
		agents.client.Store(s.client)
		return agents.awaitReports(reported + fleetSize)
	}); err != nil {
		return err
	}
	return s.countFlaps(name, before)
}

// fleetPhase records what some work costs the server, and returns the revision before it.
func (s *server) fleetPhase(name string, work func() error) (before int, err error) {
	if before, err = s.headRevision(); err != nil {
		return 0, err
	}
	if err := s.resetPeaks(); err != nil {
		return 0, err
	}
	c, err := s.costOf(work)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	after, err := s.headRevision()
	s.figures.add(name+": time, s", c.elapsed.Seconds())
	s.figures.add(name+": CPU, s", c.cpu.Seconds())
	s.figures.addMemory(name+": peak", c.peak)
	s.figures.add(name+": to disk, KiB", c.diskKiB)
	s.figures.add(name+": writes", float64(after-before))
	return before, err
}

// countFlaps waits out the grace period. No report changes, so a Node that has been written has flapped.
func (s *server) countFlaps(name string, since int) error {
	time.Sleep(20 * time.Second)
	var nodes corev1.NodeList
	if err := s.read("/api/v1/nodes", &nodes); err != nil {
		return err
	}
	flaps := 0
	for _, node := range nodes.Items {
		if int(number(node.ResourceVersion)) > since {
			flaps++
		}
	}
	s.figures.add(name+": flaps", float64(flaps))
	s.figures.add(name+": writes, with the next 20 s", number(nodes.ResourceVersion)-float64(since))
	return nil
}

func (s *server) read(path string, into any) error {
	body, err := s.call("GET", path, "", "")
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

func (s *server) headRevision() (int, error) {
	var nodes corev1.NodeList
	if err := s.read("/api/v1/nodes?limit=1", &nodes); err != nil {
		return 0, err
	}
	return strconv.Atoi(nodes.ResourceVersion)
}

// awaitFleet returns when every Node has a status, and the Endpoints agree.
// It watches, since polling would cost the server more than the work.
func (s *server) awaitFleet(status corev1.ConditionStatus) error {
	nodes, err := s.dial("/api/v1/nodes?watch=true")
	if err != nil {
		return err
	}
	defer func() { _ = nodes.Close() }()
	deadline := time.Now().Add(fleetTimeout)
	if err := nodes.SetReadDeadline(deadline); err != nil {
		return err
	}
	for reached := map[string]bool{}; len(reached) < fleetSize; {
		var event struct {
			Object struct {
				Metadata struct{ Name string }
				Status   struct{ Conditions []corev1.NodeCondition }
			}
		}
		if err := nodes.ReadJSON(&event); err != nil {
			return err
		}
		if node := &event.Object; len(node.Status.Conditions) > 0 && node.Status.Conditions[0].Status == status {
			reached[node.Metadata.Name] = true
		}
	}
	other := map[corev1.ConditionStatus]string{corev1.ConditionTrue: `"notReadyAddresses"`, corev1.ConditionUnknown: `"addresses"`}[status]
	for ; time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		body, err := s.call("GET", "/api/v1/namespaces/default/endpoints/mqtt", "", "")
		if err == nil && bytes.Count(body, []byte(`"nodeName"`)) == fleetSize && !bytes.Contains(body, []byte(other)) {
			return nil
		}
	}
	return fmt.Errorf("the Endpoints did not follow within %s", fleetTimeout)
}
