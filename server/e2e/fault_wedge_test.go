//go:build faults

package e2e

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
)

// rewritingDelete is a delete that writes each of many objects again before it frees anything.
type rewritingDelete struct {
	resource string
	// object has its name, its padding and the UID of the ConfigMap "owner" filled in.
	object string
	path   string
	body   string
	// isDone is asked of each object.
	isDone func(object) bool
}

const crowded = namespaces + "/crowded"

func rewritingDeletes() map[string]rewritingDelete {
	isMarked := func(o object) bool { return o.Metadata.DeletionTimestamp != nil }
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
			isDone: func(o object) bool { return len(o.Metadata.OwnerReferences) == 0 },
			object: `{"metadata":{"name":"NAME","ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"owner","uid":"UID"}]},
				"data":{"v":"PADDING"}}`,
		},
	}
}

// fill creates objects until there is no room, from several clients, so that the last commits are large ones.
func (d rewritingDelete) fill(c *cluster, objectBytes int) {
	c.create(namespaces, named("crowded"))
	owner := c.create(crowded+"/configmaps", named("owner")).Metadata.UID
	template := strings.NewReplacer("UID", string(owner), "PADDING", padded("", objectBytes)).Replace(d.object)
	var count atomic.Int64
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for {
				name := fmt.Sprint("o", count.Add(1))
				got, err := c.try(http.MethodPost, crowded+"/"+d.resource, strings.Replace(template, "NAME", name, 1))
				if got.code == http.StatusInsufficientStorage {
					return
				} else if !got.succeeded() || count.Load() > 50_000 {
					c.t.Errorf("creating %s: got %d %.300s, %v", name, got.code, got.body, err)
					return
				}
			}
		})
	}
	writers.Wait()
}

func (d rewritingDelete) awaitDone(c *cluster) {
	c.t.Helper()
	eventually(c.t, "every object has been rewritten", func() bool {
		time.Sleep(100 * time.Millisecond)
		// A list fails if the history that it needs has had to make room.
		got, err := c.try(http.MethodGet, crowded+"/"+d.resource, "", headerForms()["metadatas"])
		if err != nil || !got.succeeded() {
			return false
		}
		items := got.object().Items
		return len(items) > 0 && !slices.ContainsFunc(items, func(o object) bool { return !d.isDone(o) })
	})
}

func (b binary) testDeletesThatRewrite(t *testing.T) {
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
			board, acknowledged := b.boardOn(newDisk(t, t.TempDir(), run.diskMiB), run.flags...), newReceipts(t)
			server, c := board.boot()
			acknowledged.fill(c, "plain", plain, 400_000)
			acknowledged.fill(c, "small", 2, 10)
			d.fill(c, run.objectBytes)

			c.expect(http.StatusOK, http.MethodDelete, d.path, d.body)
			acknowledged.mustSet(c, "small0", "")
			d.awaitDone(c)
			acknowledged.mustSet(c, "small1", "")
			server.stop()
			_, c = board.boot()
			for i := range plain {
				acknowledged.mustSet(c, fmt.Sprint("plain", i), "")
			}
			eventually(t, "writes are taken again", func() bool {
				time.Sleep(50 * time.Millisecond)
				return acknowledged.set(c, "again", "x").succeeded()
			})
			board.cutPower(losesAll)
			board.recovers(acknowledged.verify)
		})
	}
}

// testMarksThatDoNotFit has objects so small that the marks of their deletion need more than the reserve.
func (b binary) testMarksThatDoNotFit(t *testing.T) {
	d, board := rewritingDeletes()["finalizers"], b.boardOn(newDisk(t, t.TempDir(), 16))
	_, c := board.boot()
	c.create(namespaces, named("other"))
	c.create(namespaces+"/other/configmaps", withData("inner", padded("", 100_000)))
	d.fill(c, 1000)
	c.remove(crowded)
	var revision, sameFor int64
	eventually(t, "the marks have stopped", func() bool {
		time.Sleep(100 * time.Millisecond)
		if now := c.headRevision(); now != revision {
			revision, sameFor = now, 0
		}
		sameFor++
		return sameFor > 20 && len(board.file("coracle.db-reserve")) <= 512<<10
	})
	c.remove(namespaces + "/other")
	c.awaitCode(http.StatusNotFound, namespaces+"/other")
	c.patch(crowded+"/configmaps/o1", `{"metadata":{"finalizers":null}}`)
	c.awaitCode(http.StatusNotFound, crowded+"/configmaps/o1")
}

// testWALThatDoesNotFit starts from what earlier releases could leave: no reserve, no free block, and new pages in the WAL alone.
func (b binary) testWALThatDoesNotFit(t *testing.T) {
	board, acknowledged := b.boardOn(newDisk(t, t.TempDir(), smallDiskMiB), "--listen", freeAddress(t)), newReceipts(t)
	database := filepath.Join(board.dir, "coracle.db")
	server, _ := board.boot()
	server.stop()
	server, c := board.boot()
	for range 30 { // the frames that later ones replace are all the room that there is
		acknowledged.mustSet(c, "small", fmt.Sprint(acknowledged.count.Load()))
	}
	acknowledged.fill(c, "large", 4, 120_000)
	server.kill()
	check(t, os.Truncate(database+"-reserve", 0))
	putBack := board.keepCopy()
	other := board.disk.newNeighbour()

	var wasCutInDrain bool
	board.cutAtEachStep(func(how launch) *program {
		check(t, os.Truncate(other.path, 0))
		putBack()
		other.size = 0
		other.takeAll()
		board.disk.sync()
		server := board.serve(how)
		server.serves()
		return server
	}, func(bool) {
		wasCutInDrain = wasCutInDrain || len(must(filepath.Glob(database+"-wal.draining-*"))) > 0
		server, c := board.boot()
		after := acknowledged.clone()
		after.verify(c)
		after.mustSet(c, "large0", "")
		server.stop()
		board.checkData()
	})
	equal(t, "a cut fell within the drain", wasCutInDrain, true)
}
