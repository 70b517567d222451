package agent

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

const (
	failureThreshold = 3
	successThreshold = 2
	// rechecksPerInterval speeds up the checks that confirm a change.
	rechecksPerInterval = 5
)

// probeState is a service's health, which one odd result does not change.
type probeState struct {
	isReady         bool
	contraryResults int // results in a row that disagree
}

func (v *probeState) observe(passed bool) (hasChanged bool) {
	needed := successThreshold
	if v.isReady {
		needed = failureThreshold
	}
	v.contraryResults++
	if passed != v.isReady && v.contraryResults < needed {
		return false
	}
	hasChanged = passed != v.isReady
	*v = probeState{isReady: passed}
	return hasChanged
}

// health checks the services at one address. It outlives connections, so a new one reports what the last one did.
type health struct {
	services []Service
	interval time.Duration
	logger   *slog.Logger
	changed  signal

	ip      netip.Addr
	isDown  []atomic.Bool
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// checkAt moves the checks to an address. It waits for a first result of each, so that no unchecked service is reported down.
func (h *health) checkAt(ctx context.Context, ip netip.Addr) {
	if ip == h.ip {
		return
	}
	h.stop()
	h.ip = ip
	if !ip.IsValid() {
		return
	}
	ctx, h.cancel = context.WithCancel(ctx)
	var first sync.WaitGroup
	first.Add(len(h.services))
	for i, service := range h.services {
		h.running.Go(func() {
			err := service.check(ctx, ip)
			h.record(ctx, i, err)
			first.Done()
			h.checkPeriodically(ctx, i, probeState{isReady: err == nil})
		})
	}
	first.Wait()
}

func (h *health) checkPeriodically(ctx context.Context, i int, v probeState) {
	for {
		delay := h.interval
		if v.contraryResults > 0 {
			delay /= rechecksPerInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
		err := h.services[i].check(ctx, h.ip)
		if v.observe(err == nil) {
			h.record(ctx, i, err)
			h.changed.notify()
		}
	}
}

func (h *health) record(ctx context.Context, i int, failure error) {
	if ctx.Err() != nil {
		return
	}
	isDown := failure != nil
	if wasDown := h.isDown[i].Swap(isDown); wasDown == isDown {
		return
	}
	if service := h.services[i]; failure == nil {
		h.logger.Info("a service is ready", "service", service.Name)
	} else {
		h.logger.Warn("a service is not ready", "service", service.Name, "error", service.explain(ctx, failure))
	}
}

func (h *health) states() (states []serviceState) {
	for i, service := range h.services {
		if h.ip.IsValid() {
			states = append(states, serviceState{Name: service.Name, Port: service.Port, IP: h.ip, Ready: !h.isDown[i].Load()})
		}
	}
	return states
}

func (h *health) stop() {
	if h.cancel != nil {
		h.cancel()
	}
	h.running.Wait()
}
