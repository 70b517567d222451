package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/gorilla/websocket"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/sqlstore"
)

// Of the servers that share a database, one keeps each board: the last that it has reported to, or one that has adopted it
// from a server that is gone. The keeper does for it all that a lone server does. The others leave what is stored about it as it is.

const (
	censusEvery = time.Second
	// absencesToAdopt gives a server the time to take its lease again after the database has restarted.
	absencesToAdopt = 3
)

// keepRecords is the one goroutine that changes which boards are kept, so what it has read is never behind what is in memory.
func (f *Fleet) keepRecords(ctx context.Context) {
	absences := map[int64]int{}
	census := time.NewTicker(censusEvery)
	defer census.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.somebodyClaims:
			if f.failed(ctx, "recording agents", f.recordClaims(ctx)) {
				raise(f.somebodyClaims)
			}
		case <-census.C:
			f.failed(ctx, "looking for lost servers", f.takeCensus(ctx, absences))
		}
	}
}

// recordClaims takes the boards that have made a first report on a socket, in one transaction.
func (f *Fleet) recordClaims(ctx context.Context) error {
	var sockets []*socket
	var agents []sqlstore.Agent
	f.mu.Lock()
	for _, b := range f.boards {
		if k := b.claim; k != nil {
			// A report that has lain in a buffer all through a freeze is no sign of life.
			if sockets = append(sockets, k); time.Since(k.openedAt) < f.timeToReturn {
				agents = append(agents, sqlstore.Agent{UID: string(b.uid), Name: b.name, Ticket: k.ticket})
			}
		}
	}
	f.mu.Unlock()
	got, err := f.Store.KeepAgents(ctx, agents)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, k := range sockets {
		if b := k.board; b.claim == k {
			if b.claim = nil; !got[string(b.uid)] {
				f.release(b)
				continue
			}
			b.isKept = true
			f.dueNodes.Add(b)
			f.reviewAllowed(k.allowed) // it may have advertised more at its last server
		}
	}
	return nil
}

// takeCensus adopts the boards of a server that has stayed without its lease, and finds out if any have left this one.
// It counts the absences of each server that it knows of.
func (f *Fleet) takeCensus(ctx context.Context, absences map[int64]int) error {
	keepers, err := f.Store.Keepers(ctx)
	if err != nil {
		return err
	}
	for id := range absences {
		absences[id]++
	}
	recorded := 0
	for _, keeper := range keepers {
		switch {
		case keeper.IsUs:
			recorded = keeper.Boards
		case keeper.HasLease:
			absences[keeper.ID] = 0
		default:
			absences[keeper.ID] = max(absences[keeper.ID], 1)
		}
	}
	for id, count := range absences {
		if count < absencesToAdopt || !f.Store.HasLease() {
			continue
		}
		if err := f.Store.AdoptAgents(ctx, id); err != nil {
			return err
		}
		// Even a server that kept no board may have left an Endpoints object unwritten.
		if err := f.load(ctx); err != nil {
			return err
		}
		delete(absences, id)
	}
	if recorded == f.countKept() {
		return nil
	}
	return f.followRecords(ctx)
}

func (f *Fleet) countKept() (count int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, b := range f.boards {
		if b.isKept {
			count++
		}
	}
	return count
}

// keepUnrecorded takes those of the boards that have no keeper, as after a restore.
func (f *Fleet) keepUnrecorded(ctx context.Context, names map[types.UID]string) error {
	const longestUID = 128 // the one in a Token can be anything
	var agents []sqlstore.Agent
	for uid, name := range names {
		agents = append(agents, sqlstore.Agent{UID: string(uid), Name: name})
	}
	if _, err := f.Store.KeepAgents(ctx, slices.DeleteFunc(agents, func(a sqlstore.Agent) bool { return len(a.UID) > longestUID })); err != nil {
		return err
	}
	return f.followRecords(ctx)
}

// followRecords keeps the boards that are recorded as this server's, and no others.
func (f *Fleet) followRecords(ctx context.Context) error {
	own, _, err := f.Store.Agents(ctx)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for uid, b := range f.boards {
		if _, isOwn := own[string(uid)]; b.isKept && !isOwn {
			f.release(b)
		}
	}
	for uid, name := range own {
		if b := f.boardOf(name, types.UID(uid)); !b.isKept && b.claim == nil {
			f.await(b)
			b.isKept, b.isKnown = true, true
			f.dueNodes.Add(b)
		}
	}
	return nil
}

// The methods below need the lock.

// claim asks for a board to be recorded as this server's.
func (f *Fleet) claim(k *socket) {
	if f.isShared {
		k.board.claim = k
		raise(f.somebodyClaims)
	}
}

// release leaves a board to its new keeper. It is forgotten once it would have been lost, so its limits outlast a quick return.
func (f *Fleet) release(b *board) {
	if b.isKept = false; b.claim != nil {
		return
	}
	if b.presence == awaited && b.isKnown {
		f.sinceReturn = 0 // it has come back, though not here
	}
	if b.socket != nil && b.socket.hasReported {
		f.dismiss(b, websocket.CloseTryAgainLater, "another server has taken this board")
	}
	f.await(b)
	b.isKnown = false
}

// await lets what is stored about a board stand, and gives it the whole time to return.
func (f *Fleet) await(b *board) {
	b.presence, b.silence, b.report, b.waiting = awaited, 0, nil, nil
	raise(f.somebodyCame)
}

// standDown is for a server without its lease. Its agents may find one that has a database, and until then none can be missed.
func (f *Fleet) standDown(b *board) {
	f.dismiss(b, websocket.CloseTryAgainLater, "the server has lost its database")
	b.claim = nil
	f.await(b)
}
