//go:build faults

package faults

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coracle/coracle/server/e2e"
)

// rewritingDelete is a delete that writes each of many objects again before it frees anything.
type rewritingDelete struct {
	resource string
	// object has its name, its padding and the UID of the ConfigMap "owner" filled in.
	object string
	path   string
	body   string
	// isDone is asked of each object.
	isDone func(e2e.Object) bool
}

const crowded = e2e.Namespaces + "/crowded"

func rewritingDeletes() map[string]rewritingDelete {
	isMarked := func(o e2e.Object) bool { return o.Metadata.DeletionTimestamp != nil }
	return map[string]rewritingDelete{
		"pods": {
			resource: "pods", path: crowded, isDone: isMarked,
			object: `{"metadata":{"name":"NAME"},"spec":{"nodeName":"n","containers":[{"name":"c","image":"i","args":["PADDING"]}]}}`,
		},
		"finalizers": {
			resource: "configmaps", path: crowded, isDone: isMarked,
			object: `{"metadata":{"name":"NAME","finalizers":["example.com/x"]},"data":{"v":"PADDING"}}`,
		},
		"orphans": {
			resource: "configmaps", path: crowded + "/configmaps/owner", body: `{"propagationPolicy":"Orphan"}`,
			isDone: func(o e2e.Object) bool { return len(o.Metadata.OwnerReferences) == 0 },
			object: `{"metadata":{"name":"NAME","ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"owner","uid":"UID"}]},
				"data":{"v":"PADDING"}}`,
		},
	}
}

// fill creates objects until there is no room, from several clients, so that the last commits are large ones.
func (d rewritingDelete) fill(c *e2e.Cluster, objectBytes int) {
	c.Create(e2e.Namespaces, e2e.Named("crowded"))
	owner := c.Create(crowded+"/configmaps", e2e.Named("owner")).Metadata.UID
	template := strings.NewReplacer("UID", string(owner), "PADDING", padded("", objectBytes)).Replace(d.object)
	var count atomic.Int64
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for {
				name := fmt.Sprint("o", count.Add(1))
				got, err := c.Try(http.MethodPost, crowded+"/"+d.resource, strings.Replace(template, "NAME", name, 1))
				if got.Code == http.StatusInsufficientStorage {
					return
				} else if !succeeded(got) || count.Load() > 50_000 {
					c.T.Errorf("creating %s: got %d %.300s, %v", name, got.Code, got.Body, err)
					return
				}
			}
		})
	}
	writers.Wait()
}

func (d rewritingDelete) awaitDone(c *e2e.Cluster) {
	c.T.Helper()
	e2e.Eventually(c.T, "every object has been rewritten", func() bool {
		time.Sleep(100 * time.Millisecond)
		// A list fails if the history that it needs has had to make room.
		got, err := c.Try(http.MethodGet, crowded+"/"+d.resource, "", e2e.Headers()["metadatas"])
		if err != nil || !succeeded(got) {
			return false
		}
		items := got.Object().Items
		return len(items) > 0 && !slices.ContainsFunc(items, func(o e2e.Object) bool { return !d.isDone(o) })
	})
}

func testDeletesThatRewrite(t *testing.T) {
	b := e2e.Build(t)
	for _, run := range []struct {
		kind                 string
		diskMiB, objectBytes int
		flags                []string
	}{
		{"pods", 32, 8000, nil},
		{"finalizers", 24, 900_000, nil},
		{"orphans", 64, 100_000, nil},
		{"finalizers", 96, 100_000, []string{"--max-db-size", "16MiB"}},
	} {
		t.Run(fmt.Sprint(run), func(t *testing.T) {
			const plain = 8
			d := rewritingDeletes()[run.kind]
			board, acknowledged := boardOn(b, newDisk(t, t.TempDir(), run.diskMiB), run.flags...), newWriteLog(t)
			server, c := board.boot()
			acknowledged.fill(c, "plain", plain, 400_000)
			acknowledged.fill(c, "small", 2, 10)
			d.fill(c, run.objectBytes)

			c.Expect(http.StatusOK, http.MethodDelete, d.path, d.body)
			acknowledged.mustSet(c, "small0", "")
			d.awaitDone(c)
			acknowledged.mustSet(c, "small1", "")
			server.stop()
			_, c = board.boot()
			for i := range plain {
				acknowledged.mustSet(c, fmt.Sprint("plain", i), "")
			}
			e2e.Eventually(t, "writes are taken again", func() bool {
				time.Sleep(50 * time.Millisecond)
				return succeeded(acknowledged.set(c, "again", "x"))
			})
			board.cutPower(losesAll)
			board.recovers(acknowledged.verify)
		})
	}
}

// testMarksThatDoNotFit has objects so small that the marks of their deletion need more than the reserve.
func testMarksThatDoNotFit(t *testing.T) {
	b := e2e.Build(t)
	d, board := rewritingDeletes()["finalizers"], boardOn(b, newDisk(t, t.TempDir(), 16))
	_, c := board.boot()
	c.Create(e2e.Namespaces, e2e.Named("other"))
	c.Create(e2e.Namespaces+"/other/configmaps", e2e.WithData("inner", padded("", 100_000)))
	d.fill(c, 1000)
	c.Delete(crowded)
	var revision, sameFor int64
	e2e.Eventually(t, "the marks have stopped", func() bool {
		time.Sleep(100 * time.Millisecond)
		if now := c.HeadRevision(); now != revision {
			revision, sameFor = now, 0
		}
		sameFor++
		return sameFor > 20 && len(board.file("coracle.db-reserve")) <= 512<<10
	})
	c.Delete(e2e.Namespaces + "/other")
	c.AwaitCode(http.StatusNotFound, e2e.Namespaces+"/other")
	c.Patch(crowded+"/configmaps/o1", `{"metadata":{"finalizers":null}}`)
	c.AwaitCode(http.StatusNotFound, crowded+"/configmaps/o1")
}

// testWALThatDoesNotFit starts from what earlier releases could leave: no reserve, no free block, and new pages in the WAL alone.
func testWALThatDoesNotFit(t *testing.T) {
	b := e2e.Build(t)
	board, acknowledged := boardOn(b, newDisk(t, t.TempDir(), smallDiskMiB), "--listen", freeAddress(t)), newWriteLog(t)
	database := filepath.Join(board.dir, "coracle.db")
	server, _ := board.boot()
	server.stop()
	server, c := board.boot()
	for range 30 { // the frames that later ones replace are all the room that there is
		acknowledged.mustSet(c, "small", fmt.Sprint(acknowledged.count.Load()))
	}
	acknowledged.fill(c, "large", 4, 120_000)
	server.kill()
	e2e.Check(t, os.Truncate(database+"-reserve", 0))
	putBack := board.keepCopy()
	other := board.disk.newNeighbour()

	var wasCutInDrain bool
	board.cutAtEachStep(func(how startOptions) *program {
		e2e.Check(t, os.Truncate(other.path, 0))
		putBack()
		other.size = 0
		other.takeAll()
		board.disk.sync()
		server := board.serve(how)
		server.serves()
		return server
	}, func(bool) {
		wasCutInDrain = wasCutInDrain || len(e2e.Must(filepath.Glob(database+"-wal.draining-*"))) > 0
		server, c := board.boot()
		after := acknowledged.clone()
		after.verify(c)
		after.mustSet(c, "large0", "")
		server.stop()
		board.checkData()
	})
	e2e.Equal(t, "a cut fell within the drain", wasCutInDrain, true)
}
