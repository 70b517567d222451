package fleet

import (
	"context"
	"time"

	"github.com/gorilla/websocket"
)

// agentsMoveWithin is the longest that an agent waits between tries, and then on a server that is silent, with time to spare.
const agentsMoveWithin = 10 * time.Second

// timing is all that follows from the grace period.
type timing struct {
	pingEvery, tick time.Duration
	// A board is lost after mostSilence, which leaves a fifth of the period for writing that down.
	mostSilence time.Duration
	// An awaited board gets timeToReturn, and more for as long as the others come back with no lull.
	timeToReturn, lull time.Duration
	// longPause is one after which the agents may have hung up.
	longPause   time.Duration
	changeEvery time.Duration
	// An Endpoints object rests between two turns, the longer the larger it is.
	shortestRest, longestRest time.Duration
}

func timingFor(grace time.Duration) timing {
	const agentsRetryWithin = 7 * time.Second // with a handshake
	brisk := min(grace, 15*time.Second)
	return timing{
		pingEvery: grace / 3, tick: grace / 30, mostSilence: grace / 5 * 4,
		timeToReturn: max(grace/5*4, agentsRetryWithin), lull: grace / 2, longPause: grace / 3,
		changeEvery: brisk / 3, shortestRest: brisk / 60, longestRest: brisk / 10,
	}
}

// keepTime counts each board's silence in ticks, so time in which the server could not listen is held against nobody.
func (f *Fleet) keepTime(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.somebodyCame:
		}
		for last, isNeeded := time.Now(), true; isNeeded; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(f.tick):
			}
			now := time.Now()
			isNeeded, last = f.advance(now.Sub(last)), now
		}
	}
}

// advance reports whether any board is left to keep time for.
func (f *Fleet) advance(elapsed time.Duration) (isNeeded bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	step := min(elapsed, 3*f.tick)
	f.sinceReturn += step
	isCutOff := f.isShared && !f.Store.HasLease()
	for _, b := range f.boards {
		if isCutOff {
			f.standDown(b)
		} else if elapsed > f.longPause && b.presence == present {
			b.presence, b.silence = awaited, 0
		}
		f.takeWaiting(b)
		if b.silence += step; f.isOverdue(b) {
			f.setPresence(b, lost)
			f.dismiss(b, websocket.CloseTryAgainLater, "pings went unanswered")
		}
		isNeeded = isNeeded || b.presence != lost || b.socket != nil || b.waiting != nil
	}
	return isNeeded
}

func (f *Fleet) isOverdue(b *board) bool {
	if b.presence == awaited {
		return b.silence >= f.timeToReturn && f.sinceReturn >= f.lull
	}
	return b.silence >= f.mostSilence
}
