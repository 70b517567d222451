//go:build faults

package faults

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/server/e2e"
)

const stallLength = 20 * time.Second

// freeze makes every write to the file system wait.
func (d *disk) freeze() (thaw func()) {
	d.t.Helper()
	const fifreeze = 0xc0045877
	root, _ := d.open()
	defer root.Close()
	thaw = undoLater(d.t, root.Name(), `fsfreeze --unfreeze .`)
	e2e.Check(d.t, unix.IoctlSetInt(int(root.Fd()), fifreeze, 0))
	return thaw
}

// throttle holds a program to 20 writes a second on the disk.
func (d *disk) throttle(p *program) (release func()) {
	d.t.Helper()
	root, number := d.open()
	defer root.Close()
	parent, setting, limit, none := "/sys/fs/cgroup/blkio", "blkio.throttle.write_iops_device", " 20", " 0"
	if _, err := os.Stat(parent); err != nil { // cgroup v2
		parent, setting, limit, none = "/sys/fs/cgroup", "io.max", " wiops=20", " wiops=max"
	}
	group := e2e.Must(os.MkdirTemp(parent, "coracle-test-"))
	release = undoLater(d.t, "/", `echo "$2" >"$1/$3"; for try in $(seq 100); do
			for pid in $(cat "$1/cgroup.procs"); do echo "$pid" >"$1/../cgroup.procs"; done
			rmdir "$1" && exit; sleep 0.1
		done; exit 1`, group, number+none, setting)
	e2e.Check(d.t, os.WriteFile(filepath.Join(group, setting), []byte(number+limit), 0))
	e2e.Check(d.t, os.WriteFile(filepath.Join(group, "cgroup.procs"), []byte(strconv.Itoa(p.process.Pid)), 0))
	return release
}

// keepCached holds the database's pages in the kernel's cache. A stalled device answers no reads either,
// so a page that the kernel had happened to drop would hold a read up, whatever the server did.
func (b *board) keepCached() (release func()) {
	const longest = 256 << 20
	mapped := map[*os.File][]byte{}
	for _, name := range []string{"coracle.db", "coracle.db-wal"} {
		file := e2e.Must(os.Open(filepath.Join(b.dir, name)))
		mapped[file] = e2e.Must(unix.Mmap(int(file.Fd()), 0, longest, unix.PROT_READ, unix.MAP_SHARED))
	}
	pin := func() {
		for file, pages := range mapped {
			_ = unix.Mlock(pages[:e2e.Must(file.Stat()).Size()]) // the file may have just shrunk
		}
	}
	pin()
	var following sync.WaitGroup
	var isOver atomic.Bool
	following.Go(func() {
		for ; !isOver.Load(); time.Sleep(20 * time.Millisecond) {
			pin()
		}
	})
	return func() {
		isOver.Store(true)
		following.Wait()
		for file, pages := range mapped {
			e2e.Check(b.t, errors.Join(unix.Munmap(pages), file.Close()))
		}
	}
}

func testFrozenFileSystem(t *testing.T) {
	b := e2e.Build(t)
	board := newBoard(t, b)
	board.survivesStall(func(*program) func() { return board.disk.freeze() })
}

// Here the data's file system goes on as if all were well, until it has to wait for the device.
func testStalledDevice(t *testing.T) {
	b := e2e.Build(t)
	outer := newDisk(t, t.TempDir(), 320)
	board := boardOn(b, newDisk(t, outer.root, 256))
	board.survivesStall(func(*program) func() {
		release, thaw := board.keepCached(), outer.freeze()
		return sync.OnceFunc(func() { thaw(); release() })
	})
}

// What a stall holds up depends on where in a commit it begins, so this one begins many times.
func testStutteringDevice(t *testing.T) {
	b := e2e.Build(t)
	outer, acknowledged, random := newDisk(t, t.TempDir(), 320), newWriteLog(t), seeded(0)
	inner := newDisk(t, outer.root, 256)
	board := boardOn(b, inner)
	server, c := board.boot()
	acknowledged.fill(c, "cold", 20, 100<<10)
	defer board.keepCached()()
	t.Cleanup(acknowledged.churn(c, 0, acknowledged.untilCut))
	for range 15 * *faultRounds {
		acknowledged.awaitMore(1 + random.IntN(10))
		func() {
			root, _ := inner.open()
			defer root.Close()
			var journal sync.WaitGroup
			defer journal.Wait()
			defer outer.freeze()()
			// The journal runs into the stall too, as it would by itself within seconds. Any change to an inode then waits.
			time.Sleep(20 * time.Millisecond)
			journal.Go(func() { _ = root.Sync() })
			time.Sleep(20 * time.Millisecond)
			c.Read(e2e.ConfigMaps)
		}()
	}
	server.kill()
}

func testSlowDevice(t *testing.T) {
	b := e2e.Build(t)
	board := newBoard(t, b)
	board.survivesStall(board.disk.throttle)
}

func (b *board) survivesStall(stall func(*program) (end func())) {
	t, acknowledged := b.t, newWriteLog(b.t)
	// With such a short history, bookmarks and a compaction fall within the stall.
	server, c := b.boot("--history-age", "16s")
	acknowledged.fill(c, "cold", 40, 100<<10) // more than the server's own cache holds
	watcher := follow(c, c.Get(e2e.ConfigMaps).Version())
	kubeconfig := b.file("admin.kubeconfig")
	var stopped atomic.Bool
	writers := acknowledged.churn(c, 0, func(got e2e.Reply) bool {
		if !acknowledged.succeededOrShed(got) {
			return false
		}
		time.Sleep(10 * time.Millisecond)
		return !stopped.Load()
	})
	t.Cleanup(writers)
	acknowledged.awaitMore(100)
	clients := burstClients(c)

	end := stall(server)
	defer end()
	// The stall lasts until every read has been answered, so a read that waits for the disk never is.
	until, bookmarks := time.Now().Add(stallLength), watcher.bookmarks.Load()
	shed, awaitBurst := acknowledged.writeBurst(clients)
	for probes := 0; probes < 3 || time.Now().Before(until); probes++ {
		time.Sleep(time.Second)
		answersReads(e2e.Connect(t, kubeconfig))
	}
	e2e.Eventually(t, "the open watch gets a bookmark", func() bool { return watcher.bookmarks.Load() > bookmarks })
	e2e.Eventually(t, "the excess of writers is turned away", func() bool { return shed.Load() > 0 })
	if queued := queuedWrites(c); queued > maxQueuedWrites {
		t.Errorf("%d writes are queued for the disk", queued)
	}
	peak := server.peakMiB()
	end()

	awaitBurst()
	acknowledged.awaitMore(100)
	stopped.Store(true)
	writers()
	t.Logf("%d of %d writers were turned away, and memory peaked at %d MiB", shed.Load(), burstSize, peak)
	if unanswered := len(acknowledged.inDoubt); unanswered > burstSize/20 {
		t.Errorf("%d writes got no reply", unanswered)
	}
	acknowledged.verifyAndWrite(c)
	watcher.sawAll(acknowledged)
	e2e.Equal(t, "the server has ended", server.hasEnded(), false)
	e2e.Equal(t, `the log says "locked"`, strings.Contains(server.output(), "locked"), false)
	b.cutPower(losesAll)
	b.recovers(acknowledged.verifyAndWrite)
}

func (r *writeLog) succeededOrShed(got e2e.Reply) bool {
	isShed := got.Code == http.StatusTooManyRequests || got.Code == http.StatusServiceUnavailable
	if got.Code == 0 {
		// A full server drops a client that is slow to take its reply, as one of thousands on a busy machine can be.
		return false
	} else if !succeeded(got) && (!isShed || strings.Contains(string(got.Body), "locked")) {
		r.t.Errorf("a write got %d %.300s", got.Code, got.Body)
		return false
	}
	return true
}

const burstSize, crowdBytes = 3000, 64 << 10

// burstClients returns a client for each writer: some will have a connection each, and most share one over HTTP/2.
func burstClients(c *e2e.Cluster) (clients []*e2e.Cluster) {
	const perConnection = 100
	for i, via := 0, c; i < burstSize; i++ {
		if i >= burstSize/10 && i%perConnection == 0 {
			via = c.OverHTTP2()
			via.Read("/livez") // or each writer would dial
		}
		clients = append(clients, via)
	}
	return clients
}

// writeBurst sends a write through each client, all at once.
func (r *writeLog) writeBurst(clients []*e2e.Cluster) (shed *atomic.Int64, wait func()) {
	shed = new(atomic.Int64)
	value := padded("", crowdBytes)
	var running sync.WaitGroup
	for i, client := range clients {
		running.Go(func() {
			if got := r.set(client, fmt.Sprint("crowd", i), value); r.succeededOrShed(got) && !succeeded(got) {
				shed.Add(1)
			}
		})
	}
	r.t.Cleanup(running.Wait)
	return shed, running.Wait
}

func answersReads(c *e2e.Cluster) {
	c.T.Helper()
	defer c.HTTP.CloseIdleConnections()
	c.Read("/readyz")
	c.Read("/metrics")
	cold := c.Get(e2e.ConfigMaps + "/cold7")
	e2e.Equal(c.T, "objects in a page", len(c.Get(e2e.ConfigMaps+"?limit=20").Items), 20)
	for _, via := range e2e.Transports() {
		watch := via.Open(c, e2e.ConfigMaps+"?watch=true&fieldSelector=metadata.name=cold7")
		e2e.Equal(c.T, "version", watch.Expect("ADDED", "cold7").Version(), cold.Version())
		watch.Close()
	}
}

// maxQueuedWrites is the default of max-requests-inflight, and a few for the controllers.
const maxQueuedWrites = 128 + 8

func queuedWrites(c *e2e.Cluster) int {
	return e2e.Must(strconv.Atoi(string(regexp.MustCompile(`(?m)^coracle_queued_writes (\d+)`).FindSubmatch(c.Read("/metrics").Body)[1])))
}

func (p *program) peakMiB() int {
	status := e2e.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.process.Pid)))
	return e2e.Must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))) >> 10
}
