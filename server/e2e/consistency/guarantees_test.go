package consistency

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
	"github.com/coracle/coracle/server/e2e"
)

// changeLog is every change to the ConfigMaps, by revision. One writer makes them, and
// nothing else writes, so it knows each revision, that of a delete included.
type changeLog struct {
	base    int64
	changes []loggedChange
	states  []map[string]string // the value under each name, after the change at that index minus one
}

type loggedChange struct{ kind, name, value string }

func (l *changeLog) churn(c *e2e.Cluster, random *rand.Rand, count int) {
	for i := range count {
		state := maps.Clone(l.states[i])
		change := loggedChange{"MODIFIED", fmt.Sprint("n", random.IntN(6)), fmt.Sprint(i)}
		old, exists := state[change.name]
		state[change.name] = change.value
		switch {
		case !exists:
			change.kind = "ADDED"
			c.Create(e2e.ConfigMaps, e2e.WithData(change.name, change.value))
		case random.IntN(4) == 0:
			change.kind, change.value = "DELETED", old
			delete(state, change.name)
			c.Delete(e2e.ConfigMaps + "/" + change.name)
		default:
			c.Patch(e2e.ConfigMaps+"/"+change.name, e2e.WithData(change.name, change.value))
		}
		l.changes, l.states = append(l.changes, change), append(l.states, state)
	}
}

// observation is an event, or with the type "LIST" a fresh list.
type observation = e2e.Event

// followChanges follows the ConfigMaps up to a revision as a careful client does. It hangs up at random and
// resumes from the last version it saw. Now and then it stays away until that has been compacted.
func followChanges(c *e2e.Cluster, via e2e.Transport, random *rand.Rand, through int64) (seen []observation) {
	list := func() int64 {
		seen = append(seen, observation{Type: "LIST", Object: c.Get(e2e.ConfigMaps)})
		return seen[len(seen)-1].Object.Revision()
	}
	for cursor := list(); cursor < through; {
		if cursor < through-150 && random.IntN(8) == 0 {
			c.AwaitCompacted(fmt.Sprint(cursor))
		}
		w := via.Open(c, fmt.Sprint(e2e.ConfigMaps, "?watch=true&allowWatchBookmarks=true&resourceVersion=", cursor))
		for left := random.IntN(30); left > 0 && cursor < through; left-- {
			e, err := w.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			e2e.Check(c.T, err)
			if e.Type == "ERROR" {
				e2e.Equal(c.T, "error", e.Object.Code, http.StatusGone)
				cursor = list()
				break
			}
			seen, cursor = append(seen, e), e.Object.Revision()
		}
		w.Close()
	}
	return seen
}

func (l *changeLog) verify(t *testing.T, seen []observation) (relists int) {
	t.Helper()
	cursor := int64(0)
	for _, o := range seen {
		revision := o.Object.Revision()
		switch {
		case o.Type == "LIST":
			state := map[string]string{}
			for _, item := range o.Object.Items {
				state[item.Metadata.Name] = item.Data["v"]
			}
			relists++
			if revision < cursor || !maps.Equal(state, l.states[revision-l.base]) {
				t.Fatalf("after %d, the list at %d is %v, want %v", cursor, revision, state, l.states[revision-l.base])
			}
		case o.Type == "BOOKMARK":
			e2e.Equal(t, "bookmarkable: a bookmark vouches for exactly what was sent", revision, cursor)
		case revision < cursor:
			t.Fatalf("ordered: %d came after %d", revision, cursor)
		case revision == cursor:
			t.Fatalf("unique: %d came twice", revision)
		case revision > cursor+1:
			t.Fatalf("reliable and resumable: a gap from %d to %d", cursor, revision)
		default:
			e2e.Equal(t, "event", loggedChange{o.Type, o.Object.Metadata.Name, o.Object.Data["v"]}, l.changes[revision-l.base-1])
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
			c := e2e.Start(t, server.Config{DataDir: t.TempDir(), HistoryBytes: 16 << 10, HistoryAge: 200 * time.Millisecond})
			l := &changeLog{base: c.Get(e2e.ConfigMaps).Revision(), states: []map[string]string{{}}}
			vias := slices.Repeat(e2e.Transports(), 2)
			seen := make([][]observation, len(vias))
			var clients sync.WaitGroup
			for i, via := range vias {
				clients.Go(func() { seen[i] = followChanges(c, via, rand.New(rand.NewPCG(seed, uint64(i))), l.base+changes) })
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
