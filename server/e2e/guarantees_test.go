package e2e

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
)

// ledger is every change to the ConfigMaps, by revision. One writer makes them, and
// nothing else writes, so it knows each revision, that of a delete included.
type ledger struct {
	base    int64
	changes []ledgerChange
	states  []map[string]string // the value under each name, after the change at that index minus one
}

type ledgerChange struct{ kind, name, value string }

func (l *ledger) churn(c *cluster, random *rand.Rand, count int) {
	for i := range count {
		state := maps.Clone(l.states[i])
		change := ledgerChange{"MODIFIED", fmt.Sprint("n", random.IntN(6)), fmt.Sprint(i)}
		old, exists := state[change.name]
		switch state[change.name] = change.value; {
		case !exists:
			change.kind = "ADDED"
			c.create(configMaps, withData(change.name, change.value))
		case random.IntN(4) == 0:
			change.kind, change.value = "DELETED", old
			delete(state, change.name)
			c.remove(configMaps + "/" + change.name)
		default:
			c.patch(configMaps+"/"+change.name, withData(change.name, change.value))
		}
		l.changes, l.states = append(l.changes, change), append(l.states, state)
	}
}

// observation is an event, or with the type "LIST" a fresh list.
type observation = event

// mirror follows the ConfigMaps up to a revision as a careful client does. It hangs up at random and
// resumes from the last version it saw. Now and then it stays away until that has been compacted.
func mirror(c *cluster, via transport, random *rand.Rand, through int64) (seen []observation) {
	list := func() int64 {
		seen = append(seen, observation{"LIST", c.get(configMaps)})
		return seen[len(seen)-1].Object.revision()
	}
	for cursor := list(); cursor < through; {
		if cursor < through-150 && random.IntN(8) == 0 {
			c.awaitCompacted(fmt.Sprint(cursor))
		}
		w := via.open(c, fmt.Sprint(configMaps, "?watch=true&allowWatchBookmarks=true&resourceVersion=", cursor))
		for left := random.IntN(30); left > 0 && cursor < through; left-- {
			e, err := w.next()
			if errors.Is(err, io.EOF) {
				break
			}
			check(c.t, err)
			if e.Type == "ERROR" {
				equal(c.t, "error", e.Object.Code, http.StatusGone)
				cursor = list()
				break
			}
			seen, cursor = append(seen, e), e.Object.revision()
		}
		w.close()
	}
	return seen
}

func (l *ledger) verify(t *testing.T, seen []observation) (relists int) {
	t.Helper()
	cursor := int64(0)
	for _, o := range seen {
		revision := o.Object.revision()
		switch {
		case o.Type == "LIST":
			state := map[string]string{}
			for _, item := range o.Object.Items {
				state[item.Metadata.Name] = item.Data["v"]
			}
			if relists++; revision < cursor || !maps.Equal(state, l.states[revision-l.base]) {
				t.Fatalf("after %d, the list at %d is %v, want %v", cursor, revision, state, l.states[revision-l.base])
			}
		case o.Type == "BOOKMARK":
			equal(t, "bookmarkable: a bookmark vouches for exactly what was sent", revision, cursor)
		case revision < cursor:
			t.Fatalf("ordered: %d came after %d", revision, cursor)
		case revision == cursor:
			t.Fatalf("unique: %d came twice", revision)
		case revision > cursor+1:
			t.Fatalf("reliable and resumable: a gap from %d to %d", cursor, revision)
		default:
			equal(t, "event", ledgerChange{o.Type, o.Object.Metadata.Name, o.Object.Data["v"]}, l.changes[revision-l.base-1])
		}
		cursor = revision
	}
	return relists - 1
}

func TestTheFiveWatchGuaranteesHoldUnderChurnCompactionAndReconnects(t *testing.T) {
	const changes = 700
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			c := start(t, server.Config{DataDir: t.TempDir(), HistoryBytes: 16 << 10, HistoryAge: 200 * time.Millisecond})
			l := &ledger{base: c.get(configMaps).revision(), states: []map[string]string{{}}}
			vias := slices.Repeat(transports(), 2)
			seen := make([][]observation, len(vias))
			var clients sync.WaitGroup
			for i, via := range vias {
				clients.Go(func() { seen[i] = mirror(c, via, rand.New(rand.NewPCG(seed, uint64(i))), l.base+changes) })
			}
			l.churn(c, rand.New(rand.NewPCG(seed, 99)), changes)
			clients.Wait()
			relists := 0
			for _, observations := range seen {
				relists += l.verify(t, observations)
			}
			if relists == 0 {
				t.Error("no client was overtaken by compaction")
			}
		})
	}
}
