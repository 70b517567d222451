package fleet

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
)

const grace = 15 * time.Second

// newTestTracker returns a tracker without controllers.
func newTestTracker() *tracker {
	tr := newTracker(grace, nil)
	tr.queues = queues{node: func(*board) {}, endpoints: func(resources.Key) {}, acquire: func() {}}
	return tr
}

// newPendingBoards returns a tracker as it is after a start. The tests make its time pass.
func newPendingBoards(count int) (tr *tracker, boards []*board) {
	tr = newTestTracker()
	for i := range count {
		uid := types.UID(fmt.Sprint(i))
		tr.addStored(string(uid), uid)
		boards = append(boards, tr.boards[uid])
	}
	return tr, boards
}

func (tr *tracker) pass(duration time.Duration) {
	for range duration / tr.tick {
		tr.advance(tr.tick)
	}
}

func wantLost(t *testing.T, b *board, when string) {
	t.Helper()
	if b.liveness != lost {
		t.Fatalf("the board is not lost %s", when)
	}
}

func wantNotLost(t *testing.T, b *board, when string) {
	t.Helper()
	if b.liveness == lost {
		t.Fatalf("the board is lost %s", when)
	}
}

func TestSilenceLeavesTimeToWriteAndThenStopsTheClock(t *testing.T) {
	tr, boards := newPendingBoards(1)
	tr.heartbeatLocked(boards[0])
	tr.pass(11 * time.Second)
	wantNotLost(t, boards[0], "after one missed ping")
	tr.pass(time.Second)
	wantLost(t, boards[0], "three seconds before the period ends")
	if tr.advance(tr.tick) {
		t.Fatal("the clock runs on for nobody")
	}
}

func TestAPauseOfTheServerIsNobodysSilence(t *testing.T) {
	tr, boards := newPendingBoards(2)
	tr.heartbeatLocked(boards[0])
	tr.heartbeatLocked(boards[1])
	tr.pass(8 * time.Second)
	tr.advance(4 * time.Second)
	wantNotLost(t, boards[0], "after a short pause")
	tr.advance(time.Hour)
	tr.pass(8 * time.Second)
	wantNotLost(t, boards[0], "before it could reconnect after a long pause")
	tr.heartbeatLocked(boards[0])
	tr.pass(8 * time.Second)
	wantNotLost(t, boards[0], "though it came back")
	wantLost(t, boards[1], "though it died in the pause")
}

func TestBoardsStayPendingWhileOthersArrive(t *testing.T) {
	tr, boards := newPendingBoards(21)
	for _, b := range boards[1:] {
		tr.pass(3 * time.Second)
		wantNotLost(t, b, "while it waited for its handshake")
		tr.heartbeatLocked(b)
	}
	for range 8 { // signs of life from one that is back are no arrivals
		tr.pass(time.Second)
		tr.heartbeatLocked(boards[20])
	}
	wantLost(t, boards[0], "once the arrivals have ceased")
}

func TestBoardsThatJoinDoNotProlongTheWaitForADeadOne(t *testing.T) {
	tr, boards := newPendingBoards(1)
	for i := range 4 {
		tr.heartbeatLocked(tr.getOrAddLocked("new", types.UID(fmt.Sprint("new-", i))))
		tr.pass(3 * time.Second)
	}
	wantLost(t, boards[0], "while new boards keep joining")
}

func TestBoardsThatReturnToOtherServersProlongTheWaitAndAreForgotten(t *testing.T) {
	tr, boards := newPendingBoards(11)
	for _, b := range boards[1:] {
		tr.pass(3 * time.Second)
		tr.releaseLocked(b)
		if tr.checkOwned(b) || tr.boards[b.uid] == nil {
			t.Fatal("a board that has just moved is still kept, or has lost its limits")
		}
	}
	wantNotLost(t, boards[0], "while others still arrive elsewhere")
	tr.pass(grace)
	wantLost(t, boards[0], "once the arrivals have ceased")
	for _, b := range boards {
		tr.checkOwned(b)
	}
	if len(tr.boards) != 1 {
		t.Fatalf("%d boards are remembered, want only the one that is kept", len(tr.boards))
	}
}
