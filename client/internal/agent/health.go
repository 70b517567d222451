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
	failuresToFall  = 3
	successesToRise = 2
	// rechecksPerInterval hurries the checks that confirm a change.
	rechecksPerInterval = 5
)

// verdict is a service's health, which one odd result does not change.
type verdict struct {
	isReady bool
	doubts  int // results in a row that disagree
}

func (v *verdict) weigh(passed bool) (hasChanged bool) {
	needed := successesToRise
	if v.isReady {
		needed = failuresToFall
	}
	if v.doubts++; passed != v.isReady && v.doubts < needed {
		return false
	}
	hasChanged = passed != v.isReady
	*v = verdict{isReady: passed}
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

// moveTo returns once each service has a result at the address, so that none is reported down for want of one.
func (h *health) moveTo(ctx context.Context, ip netip.Addr) {
	if ip == h.ip {
		return
	}
	h.stop()
	if h.ip = ip; !ip.IsValid() {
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
			h.keepChecking(ctx, i, verdict{isReady: err == nil})
		})
	}
	first.Wait()
}

func (h *health) keepChecking(ctx context.Context, i int, v verdict) {
	for {
		delay := h.interval
		if v.doubts > 0 {
			delay /= rechecksPerInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
		if err := h.services[i].check(ctx, h.ip); v.weigh(err == nil) {
			h.record(ctx, i, err)
			h.changed.raise()
		}
	}
}

func (h *health) record(ctx context.Context, i int, failure error) {
	if isDown := failure != nil; ctx.Err() != nil || h.isDown[i].Swap(isDown) == isDown {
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
