package fleet

import (
	"context"
	"time"

	"github.com/gorilla/websocket"
)

// liveness says whether a board is up.
type liveness int

const (
	// A pending board has sent no heartbeat since the server started or was paused. What is stored about it is left as it is.
	pending liveness = iota
	alive
	lost
)

const (
	// agentRetryTime is the longest that an agent waits between tries, with the time for a handshake.
	agentRetryTime = 7 * time.Second
	// agentFailoverTime also covers an agent's wait on a server that is silent, with time to spare.
	agentFailoverTime = 10 * time.Second
)

// timing has the durations that follow from the grace period.
type timing struct {
	gracePeriod, pingInterval, tick time.Duration
	// A board is lost after maxSilence, which leaves a fifth of the period for the write.
	maxSilence time.Duration
	// A pending board is lost after reconnectTime, but only once no other has reconnected for maxReconnectGap.
	reconnectTime, maxReconnectGap time.Duration
	// longPause is a pause of the server after which the agents may have hung up.
	longPause time.Duration
	// changeInterval is the time between a board's changed reports, once it has used up changeBurst.
	changeInterval time.Duration
	// The time between two writes of an Endpoints object grows with its size, within these bounds.
	minWriteInterval, maxWriteInterval time.Duration
}

func timingFor(grace time.Duration) timing {
	capped := min(grace, 15*time.Second) // a long grace period should not slow the writes down
	return timing{
		gracePeriod: grace, pingInterval: grace / 3, tick: grace / 30, maxSilence: grace / 5 * 4,
		reconnectTime: max(grace/5*4, agentRetryTime), maxReconnectGap: grace / 2, longPause: grace / 3,
		changeInterval: capped / 3, minWriteInterval: capped / 60, maxWriteInterval: capped / 10,
	}
}

func (t *tracker) startTicks() {
	select {
	case t.ticksNeeded <- struct{}{}:
	default:
	}
}

// runTicks counts each board's silence in ticks, so that time in which the server could not listen counts against no board.
func (t *tracker) runTicks(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-t.ticksNeeded:
			t.tickUntilAllAreLost(ctx)
		}
	}
}

func (t *tracker) tickUntilAllAreLost(ctx context.Context) {
	last := time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(t.tick):
		}
		now := time.Now()
		if !t.advance(now.Sub(last)) {
			return
		}
		last = now
	}
}

// advance is one tick. It reports whether any board needs another.
func (t *tracker) advance(elapsed time.Duration) (needsTicks bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	step := min(elapsed, 3*t.tick)
	t.sinceReconnect += step
	hasLostLease := t.isShared() && !t.owner.HasLease()
	for _, b := range t.boards {
		if hasLostLease {
			t.suspendLocked(b)
		} else if elapsed > t.longPause && b.liveness == alive {
			b.liveness = pending
			b.silence = 0
		}
		t.applyDeferredLocked(b)
		b.silence += step
		if t.isOverdueLocked(b) {
			t.setLivenessLocked(b, lost)
			t.disconnectLocked(b, websocket.CloseTryAgainLater, "pings went unanswered")
		}
		needsTicks = needsTicks || b.liveness != lost || b.socket != nil || b.deferred != nil
	}
	return needsTicks
}

func (t *tracker) isOverdueLocked(b *board) bool {
	if b.liveness == pending {
		return b.silence >= t.reconnectTime && t.sinceReconnect >= t.maxReconnectGap
	}
	return b.silence >= t.maxSilence
}

// heartbeatLocked is called for each report and each pong.
func (t *tracker) heartbeatLocked(b *board) {
	if b.liveness == pending && b.isKnown {
		t.sinceReconnect = 0
	}
	b.silence = 0
	b.isKnown = true
	t.setLivenessLocked(b, alive)
}

func (t *tracker) setLivenessLocked(b *board, state liveness) {
	if b.liveness != state {
		b.liveness = state
		t.queues.node(b)
		t.queueEndpointsOfLocked(b)
	}
}

// resetToPendingLocked drops the board's reports, and gives it the whole time to reconnect.
func (t *tracker) resetToPendingLocked(b *board) {
	b.liveness = pending
	b.silence = 0
	b.report, b.deferred = nil, nil
	t.startTicks()
}

// suspendLocked is for a server without its lease. Its agents may find a server that has a database, so none may count as lost.
func (t *tracker) suspendLocked(b *board) {
	t.disconnectLocked(b, websocket.CloseTryAgainLater, "the server has lost its database")
	b.acquiring = nil
	t.resetToPendingLocked(b)
}
