package fleet

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const grace = 15 * time.Second

// awaiting returns a fleet as it is after a start. The tests make its time pass.
func awaiting(count int) (f *Fleet, boards []*board) {
	f = New(Options{GracePeriod: grace})
	for i := range count {
		uid := types.UID(fmt.Sprint(i))
		f.track(string(uid), uid)
		boards = append(boards, f.boards[uid])
	}
	return f, boards
}

func (f *Fleet) pass(duration time.Duration) {
	for range duration / f.tick {
		f.advance(f.tick)
	}
}

func wantLost(t *testing.T, b *board, when string) {
	t.Helper()
	if b.presence != lost {
		t.Fatalf("the board is not lost %s", when)
	}
}

func wantKept(t *testing.T, b *board, when string) {
	t.Helper()
	if b.presence == lost {
		t.Fatalf("the board is lost %s", when)
	}
}

func TestSilenceLeavesTimeToWriteAndThenStopsTheClock(t *testing.T) {
	f, boards := awaiting(1)
	f.hear(boards[0])
	f.pass(11 * time.Second)
	wantKept(t, boards[0], "after one missed ping")
	f.pass(time.Second)
	wantLost(t, boards[0], "three seconds before the period ends")
	if f.advance(f.tick) {
		t.Fatal("the clock runs on for nobody")
	}
}

func TestAPauseOfTheServerIsNobodysSilence(t *testing.T) {
	f, boards := awaiting(2)
	f.hear(boards[0])
	f.hear(boards[1])
	f.pass(8 * time.Second)
	f.advance(4 * time.Second)
	wantKept(t, boards[0], "after a short pause")
	f.advance(time.Hour)
	f.pass(8 * time.Second)
	wantKept(t, boards[0], "before it could reconnect after a long pause")
	f.hear(boards[0])
	f.pass(8 * time.Second)
	wantKept(t, boards[0], "though it came back")
	wantLost(t, boards[1], "though it died in the pause")
}

func TestBoardsAreAwaitedWhileOthersArrive(t *testing.T) {
	f, boards := awaiting(21)
	for _, b := range boards[1:] {
		f.pass(3 * time.Second)
		wantKept(t, b, "while it waited for its handshake")
		f.hear(b)
	}
	for range 8 { // signs of life from one that is back are no arrivals
		f.pass(time.Second)
		f.hear(boards[20])
	}
	wantLost(t, boards[0], "once the arrivals have ceased")
}

func TestBoardsThatJoinDoNotProlongTheWaitForADeadOne(t *testing.T) {
	f, boards := awaiting(1)
	for i := range 4 {
		f.hear(f.boardOf("new", types.UID(fmt.Sprint("new-", i))))
		f.pass(3 * time.Second)
	}
	wantLost(t, boards[0], "while new boards keep joining")
}

func TestBoardsThatReturnToOtherServersProlongTheWaitAndAreForgotten(t *testing.T) {
	f, boards := awaiting(11)
	for _, b := range boards[1:] {
		f.pass(3 * time.Second)
		f.release(b)
		if f.keeps(b) || f.boards[b.uid] == nil {
			t.Fatal("a board that has just moved is still kept, or has lost its limits")
		}
	}
	wantKept(t, boards[0], "while others still arrive elsewhere")
	f.pass(grace)
	wantLost(t, boards[0], "once the arrivals have ceased")
	for _, b := range boards {
		f.keeps(b)
	}
	if len(f.boards) != 1 {
		t.Fatalf("%d boards are remembered, want only the one that is kept", len(f.boards))
	}
}
