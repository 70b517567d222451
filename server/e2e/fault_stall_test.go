//go:build faults

package e2e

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
)

const stallLength = 20 * time.Second

// freeze makes every write to the file system wait.
func (d *disk) freeze() (thaw func()) {
	d.t.Helper()
	const fifreeze = 0xc0045877
	root, _ := d.open()
	defer root.Close()
	thaw = undoLater(d.t, root.Name(), `fsfreeze --unfreeze .`)
	check(d.t, unix.IoctlSetInt(int(root.Fd()), fifreeze, 0))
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
	group := must(os.MkdirTemp(parent, "coracle-test-"))
	release = undoLater(d.t, "/", `echo "$2" >"$1/$3"; for try in $(seq 100); do
			for pid in $(cat "$1/cgroup.procs"); do echo "$pid" >"$1/../cgroup.procs"; done
			rmdir "$1" && exit; sleep 0.1
		done; exit 1`, group, number+none, setting)
	check(d.t, os.WriteFile(filepath.Join(group, setting), []byte(number+limit), 0))
	check(d.t, os.WriteFile(filepath.Join(group, "cgroup.procs"), []byte(strconv.Itoa(p.process.Pid)), 0))
	return release
}

// keepCached holds the database's pages in the kernel's cache. A stalled device answers no reads either,
// so a page that the kernel had happened to drop would hold a read up, whatever the server did.
func (b *board) keepCached() (release func()) {
	const longest = 256 << 20
	mapped := map[*os.File][]byte{}
	for _, name := range []string{"coracle.db", "coracle.db-wal"} {
		file := must(os.Open(filepath.Join(b.dir, name)))
		mapped[file] = must(unix.Mmap(int(file.Fd()), 0, longest, unix.PROT_READ, unix.MAP_SHARED))
	}
	pin := func() {
		for file, pages := range mapped {
			_ = unix.Mlock(pages[:must(file.Stat()).Size()]) // the file may have just shrunk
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
			check(b.t, errors.Join(unix.Munmap(pages), file.Close()))
		}
	}
}

func (b binary) testFrozenFileSystem(t *testing.T) {
	board := b.newBoard(t)
	board.ridesOut(func(*program) func() { return board.disk.freeze() })
}

// Here the data's file system goes on as if all were well, until it has to wait for the device.
func (b binary) testStalledDevice(t *testing.T) {
	outer := newDisk(t, t.TempDir(), 320)
	board := b.boardOn(newDisk(t, outer.root, 256))
	board.ridesOut(func(*program) func() {
		release, thaw := board.keepCached(), outer.freeze()
		return sync.OnceFunc(func() { thaw(); release() })
	})
}

// What a stall holds up depends on where in a commit it begins, so this one begins many times.
func (b binary) testStutteringDevice(t *testing.T) {
	outer, acknowledged, random := newDisk(t, t.TempDir(), 320), newReceipts(t), seeded(0)
	inner := newDisk(t, outer.root, 256)
	board := b.boardOn(inner)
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
			c.read(configMaps)
		}()
	}
	server.kill()
}

func (b binary) testSlowDevice(t *testing.T) {
	board := b.newBoard(t)
	board.ridesOut(board.disk.throttle)
}

func (b *board) ridesOut(stall func(*program) (end func())) {
	t, acknowledged := b.t, newReceipts(b.t)
	// So short a history brings bookmarks, and a compaction, within the stall.
	server, c := b.boot("--history-age", "16s")
	acknowledged.fill(c, "cold", 40, 100<<10) // more than the server's own cache holds
	watcher := follow(c, c.get(configMaps).version())
	kubeconfig := b.file("admin.kubeconfig")
	var stopped atomic.Bool
	writers := acknowledged.churn(c, 0, func(got reply) bool {
		if !acknowledged.succeededOrShed(got) {
			return false
		}
		time.Sleep(10 * time.Millisecond)
		return !stopped.Load()
	})
	t.Cleanup(writers)
	acknowledged.awaitMore(100)
	clients := c.crowdClients()

	end := stall(server)
	defer end()
	// The stall lasts until every read has been answered, so a read that waits for the disk never is.
	until, bookmarks := time.Now().Add(stallLength), watcher.bookmarks.Load()
	shed, crowd := acknowledged.crowd(clients)
	for probes := 0; probes < 3 || time.Now().Before(until); probes++ {
		time.Sleep(time.Second)
		connect(t, kubeconfig).answersReads()
	}
	eventually(t, "the open watch gets a bookmark", func() bool { return watcher.bookmarks.Load() > bookmarks })
	eventually(t, "the excess of writers is turned away", func() bool { return shed.Load() > 0 })
	if queued := c.queuedWrites(); queued > mostQueuedWrites {
		t.Errorf("%d writes are queued for the disk", queued)
	}
	peak := server.peakMiB()
	end()

	crowd()
	acknowledged.awaitMore(100)
	stopped.Store(true)
	writers()
	t.Logf("%d of %d writers were turned away, and memory peaked at %d MiB", shed.Load(), crowdSize, peak)
	if unanswered := len(acknowledged.inDoubt); unanswered > crowdSize/20 {
		t.Errorf("%d writes got no reply", unanswered)
	}
	acknowledged.verifyAndWrite(c)
	watcher.sawAll(acknowledged)
	equal(t, "the server has ended", server.hasEnded(), false)
	equal(t, `the log says "locked"`, strings.Contains(server.output(), "locked"), false)
	b.cutPower(losesAll)
	b.recovers(acknowledged.verifyAndWrite)
}

func (r *receipts) succeededOrShed(got reply) bool {
	isShed := got.code == http.StatusTooManyRequests || got.code == http.StatusServiceUnavailable
	if got.code == 0 {
		// A full server drops a client that is slow to take its reply, as one of thousands on a busy machine can be.
		return false
	} else if !got.succeeded() && (!isShed || strings.Contains(string(got.body), "locked")) {
		r.t.Errorf("a write got %d %.300s", got.code, got.body)
		return false
	}
	return true
}

const crowdSize, crowdBytes = 3000, 64 << 10

// crowdClients returns a client for each writer: some will have a connection each, and most share one over HTTP/2.
func (c *cluster) crowdClients() (clients []*cluster) {
	const perConnection = 100
	for i, via := 0, c; i < crowdSize; i++ {
		if i >= crowdSize/10 && i%perConnection == 0 {
			via = c.overHTTP2()
			via.read("/livez") // or each writer would dial
		}
		clients = append(clients, via)
	}
	return clients
}

// crowd sends a write through each client, all at once.
func (r *receipts) crowd(clients []*cluster) (shed *atomic.Int64, wait func()) {
	shed = new(atomic.Int64)
	value := padded("", crowdBytes)
	var running sync.WaitGroup
	for i, client := range clients {
		running.Go(func() {
			if got := r.set(client, fmt.Sprint("crowd", i), value); r.succeededOrShed(got) && !got.succeeded() {
				shed.Add(1)
			}
		})
	}
	r.t.Cleanup(running.Wait)
	return shed, running.Wait
}

func (c *cluster) answersReads() {
	c.t.Helper()
	defer c.http.CloseIdleConnections()
	c.read("/readyz")
	c.read("/metrics")
	cold := c.get(configMaps + "/cold7")
	equal(c.t, "objects in a page", len(c.get(configMaps+"?limit=20").Items), 20)
	for _, via := range transports() {
		watch := via.open(c, configMaps+"?watch=true&fieldSelector=metadata.name=cold7")
		equal(c.t, "version", watch.expect("ADDED", "cold7").version(), cold.version())
		watch.close()
	}
}

// mostQueuedWrites is the default of max-requests-inflight, and a few for the controllers.
const mostQueuedWrites = 128 + 8

func (c *cluster) queuedWrites() int {
	return must(strconv.Atoi(string(regexp.MustCompile(`(?m)^coracle_queued_writes (\d+)`).FindSubmatch(c.read("/metrics").body)[1])))
}

func (p *program) peakMiB() int {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.process.Pid)))
	return must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))) >> 10
}
