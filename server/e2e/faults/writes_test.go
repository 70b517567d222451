//go:build faults

package faults

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

// stored is a ConfigMap. The zero value is one that does not exist.
type stored struct {
	value    string
	revision int64
}

// writeLog remembers what a server has acknowledged. Only one writer at a time may use a given name.
type writeLog struct {
	t     *testing.T
	count atomic.Int64

	mu      sync.Mutex
	objects map[string]stored
	inDoubt map[string]string // the value of each write whose outcome is unknown
	written map[int64]string  // the name that each revision went to
	highest int64
}

func newWriteLog(t *testing.T) *writeLog {
	return &writeLog{t: t, objects: map[string]stored{}, inDoubt: map[string]string{}, written: map[int64]string{}}
}

func (r *writeLog) clone() *writeLog {
	r.mu.Lock()
	defer r.mu.Unlock()
	return &writeLog{
		t: r.t, objects: maps.Clone(r.objects), inDoubt: maps.Clone(r.inDoubt), written: maps.Clone(r.written), highest: r.highest,
	}
}

func padded(text string, size int) string { return text + strings.Repeat(".", size) }

// set creates or updates a ConfigMap, or deletes it if the value is empty. The code is zero if no reply came.
func (r *writeLog) set(c *e2e.Cluster, name, value string) e2e.Reply {
	r.mu.Lock()
	method, path, body := http.MethodPut, e2e.ConfigMaps+"/"+name, `{"metadata":{"name":"`+name+`"},"data":{"v":"`+value+`"}}`
	if value == "" {
		method, body = http.MethodDelete, ""
	} else if r.objects[name].value == "" {
		method, path = http.MethodPost, e2e.ConfigMaps
	}
	r.inDoubt[name] = value
	r.mu.Unlock()

	got, err := c.Try(method, path, body)
	if err != nil {
		return e2e.Reply{Body: []byte(err.Error())}
	}
	var now stored
	if succeeded(got) && value != "" {
		now = stored{value, got.Object().Revision()}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.inDoubt, name) // a refusal is an outcome too: the write must not be there
	if succeeded(got) {
		r.objects[name] = now
		r.noteRevision(now.revision, name)
		r.count.Add(1)
	}
	return got
}

func succeeded(r e2e.Reply) bool { return r.Code == http.StatusOK || r.Code == http.StatusCreated }

func (r *writeLog) mustSet(c *e2e.Cluster, name, value string) {
	r.t.Helper()
	if got := r.set(c, name, value); !succeeded(got) {
		r.t.Fatalf("writing %d bytes to %s: got %d %.500s", len(value), name, got.Code, got.Body)
	}
}

func (r *writeLog) noteRevision(revision int64, name string) {
	if revision == 0 {
		return
	}
	if other, used := r.written[revision]; used {
		r.t.Errorf("revision %d went to both %s and %s", revision, other, name)
	}
	r.written[revision], r.highest = name, max(r.highest, revision)
}

// saw notes a revision that a client was shown in any other way.
func (r *writeLog) saw(revision int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.highest = max(r.highest, revision)
}

func (r *writeLog) fill(c *e2e.Cluster, prefix string, count, size int) {
	r.t.Helper()
	for i := range count {
		r.mustSet(c, fmt.Sprint(prefix, i), padded(fmt.Sprint(i), size))
	}
}

// churn has each of several writers create, update and delete, for as long as keepGoing accepts its replies.
func (r *writeLog) churn(c *e2e.Cluster, series int, keepGoing func(e2e.Reply) bool) (wait func()) {
	const writers, namesEach, mostWrites = 6, 20, 20000
	var running sync.WaitGroup
	for writer := range writers {
		running.Go(func() {
			random := seeded(series*writers + writer)
			for i := range mostWrites {
				name, value := fmt.Sprintf("w%d-%d", writer, random.IntN(namesEach)), padded(fmt.Sprint(series, "-", i), 1<<random.IntN(15))
				r.mu.Lock()
				if random.IntN(4) == 0 && r.objects[name].value != "" {
					value = ""
				}
				r.mu.Unlock()
				if !keepGoing(r.set(c, name, value)) {
					return
				}
			}
		})
	}
	return running.Wait
}

// untilCut accepts replies until the server is gone. None may be a refusal.
func (r *writeLog) untilCut(got e2e.Reply) bool {
	if got.Code != 0 && !succeeded(got) {
		r.t.Errorf("a write got %d %.500s", got.Code, got.Body)
	}
	return succeeded(got)
}

func (r *writeLog) awaitMore(writes int) {
	r.t.Helper()
	goal := r.count.Load() + int64(writes)
	e2e.Eventually(r.t, "more writes are acknowledged", func() bool { return r.count.Load() >= goal })
}

// verify checks that the server has just what it acknowledged, and resolves the writes whose outcome was unknown. No writer may be running.
func (r *writeLog) verify(c *e2e.Cluster) {
	r.t.Helper()
	list, found := c.Get(e2e.ConfigMaps), map[string]stored{}
	for name := range r.objects {
		found[name] = stored{}
	}
	for _, item := range list.Items {
		found[item.Metadata.Name] = stored{item.Data["v"], item.Revision()}
	}
	for name, got := range found {
		want := r.objects[name]
		if value, doubted := r.inDoubt[name]; got != want && doubted && got.value == value {
			r.noteRevision(got.revision, name)
		} else if got != want {
			r.t.Fatalf("%s is %.20q at revision %d, but %.20q at %d was acknowledged", name, got.value,
				got.revision, want.value, want.revision)
		}
	}
	r.objects = found
	clear(r.inDoubt)
	if list.Revision() < r.highest {
		r.t.Fatalf("the revision went back from %d to %d", r.highest, list.Revision())
	}
}

// verifyAndWrite also checks that the server takes a write, and gives it a revision that nobody has seen.
func (r *writeLog) verifyAndWrite(c *e2e.Cluster) {
	r.t.Helper()
	r.verify(c)
	before := r.highest
	r.mustSet(c, "probe", fmt.Sprint(before))
	if got := r.objects["probe"].revision; got <= before {
		r.t.Fatalf("a write got revision %d, after %d", got, before)
	}
}
