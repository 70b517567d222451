//go:build faults

package faults

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/coracle/coracle/server/e2e"
)

// follower is a watch of the ConfigMaps that stays open for the whole test.
type follower struct {
	from      int64
	bookmarks atomic.Int64

	mu      sync.Mutex
	changes []int64
	err     error
}

func follow(c *e2e.Cluster, version string) *follower {
	f := &follower{from: e2e.Must(strconv.ParseInt(version, 10, 64))}
	request := e2e.Must(http.NewRequestWithContext(c.T.Context(), http.MethodGet,
		c.Config.Host+e2e.ConfigMaps+"?watch=true&allowWatchBookmarks=true&resourceVersion="+version, nil))
	request.Header = c.Header()
	response, err := c.HTTP.Do(request)
	e2e.Check(c.T, err)
	c.T.Cleanup(func() { response.Body.Close() })
	go func() {
		for decoder, open := json.NewDecoder(response.Body), true; open; {
			open = f.note(decoder)
		}
	}()
	return f
}

func (f *follower) note(decoder *json.Decoder) bool {
	var e e2e.Event
	err := decoder.Decode(&e)
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case err != nil || e.Type == "ERROR":
		f.err = fmt.Errorf("the watch ended: %s %w", e.Object.Message, err)
	case e.Type == "BOOKMARK":
		f.bookmarks.Add(1)
	default:
		f.changes = append(f.changes, e.Object.Revision())
	}
	return f.err == nil
}

// sawAll checks for gaps. Nothing else writes, so each revision is a change to a ConfigMap.
func (f *follower) sawAll(r *writeLog) {
	r.t.Helper()
	e2e.Eventually(r.t, "the watch has caught up", func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		e2e.Check(r.t, f.err)
		if len(f.changes) == 0 || f.changes[len(f.changes)-1] < r.highest {
			return false
		}
		for i, revision := range f.changes {
			e2e.Equal(r.t, "revision of the next event", revision, f.from+1+int64(i))
		}
		return true
	})
}
