//go:build faults

package faults

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/server/e2e"
)

// A small disk is quickly filled. A large one gets the whole reserve.
const smallDiskMiB, largeDiskMiB = 24, 96

// neighbour is another program that fills the disk with a file of its own.
type neighbour struct {
	t    *testing.T
	path string
	size int64
}

func (d *disk) newNeighbour() *neighbour {
	root, _ := d.open()
	defer root.Close()
	n := &neighbour{t: d.t, path: filepath.Join(root.Name(), "neighbour")}
	e2e.Check(d.t, os.WriteFile(n.path, nil, 0o600))
	return n
}

// takeAll grows the file until the disk has no block left.
func (n *neighbour) takeAll() {
	file := e2e.Must(os.OpenFile(n.path, os.O_WRONLY, 0))
	defer file.Close()
	for chunk := int64(1 << 20); chunk >= 4096 && n.size < largeDiskMiB<<20; {
		switch err := unix.Fallocate(int(file.Fd()), 0, n.size, chunk); {
		case err == nil:
			n.size += chunk
		case errors.Is(err, unix.ENOSPC):
			chunk /= 16
		case !errors.Is(err, unix.EINTR):
			n.t.Errorf("filling the disk: %v", err)
			return
		}
	}
}

// keepTaking also takes, ten times a second, whatever has been freed.
func (n *neighbour) keepTaking() (stop func()) {
	n.takeAll()
	stopped := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(100 * time.Millisecond):
				n.takeAll()
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(stopped)
		running.Wait()
	})
	n.t.Cleanup(stop)
	return stop
}

// fullBoard is a server on a small disk, with objects to delete once that is full.
type fullBoard struct {
	*board
	server       *program
	client       *e2e.Cluster
	acknowledged *writeLog
	fillers      int
}

// phasesWhenFull counts the times that deletes are tried: at first, and after each kind of restart.
const phasesWhenFull = 4

func newFullBoard(t *testing.T, b e2e.Binary, mebibytes int) *fullBoard {
	f := &fullBoard{board: boardOn(b, newDisk(t, t.TempDir(), mebibytes), "--listen", freeAddress(t)), acknowledged: newWriteLog(t)}
	f.server, f.client = f.boot()
	f.acknowledged.fill(f.client, "small", phasesWhenFull, 10)
	for phase := range phasesWhenFull {
		f.client.Create(e2e.Namespaces, e2e.Named(fmt.Sprint("doomed", phase)))
		for i := range 10 {
			f.client.Create(fmt.Sprint(e2e.Namespaces, "/doomed", phase, "/configmaps"),
				e2e.WithData(fmt.Sprint("inner", i), padded("", 1000)))
		}
		f.client.Create(e2e.Nodes, fmt.Sprintf(`{"metadata":{"name":"held%d","finalizers":["example.com/one","example.com/two"]}}`, phase))
	}
	return f
}

func freeAddress(t *testing.T) string {
	var address string
	e2e.Eventually(t, "a port is free", func() bool {
		address = e2e.StableAddress()
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
		return err == nil && listener.Close() == nil
	})
	return address
}

// writeUntilRefused uses up whatever room the server still has, down to that for a small object.
func (f *fullBoard) writeUntilRefused() {
	f.t.Helper()
	cause := regexp.MustCompile(`(?i)disk.* full|no space`)
	for _, size := range []int{256 << 10, 16 << 10, 500} {
		for ; ; f.fillers++ {
			got := f.acknowledged.set(f.client, fmt.Sprint("filler", f.fillers), padded("", size))
			if got.Code == http.StatusInsufficientStorage && cause.MatchString(got.Object().Message) {
				break
			} else if !succeeded(got) || f.fillers > 5000 {
				f.t.Fatalf("write %d got %d %.300s, want 507 with the cause", f.fillers, got.Code, got.Body)
			}
		}
	}
}

func (f *fullBoard) readsAndDeletes(phase int) {
	f.t.Helper()
	c, small, held := f.client, fmt.Sprint("small", phase), fmt.Sprint(e2e.Nodes, "/held", phase)
	f.writeUntilRefused()
	f.acknowledged.verify(c)
	c.Read("/livez")

	watch := c.WatchHTTP(e2e.ConfigMaps + "?watch=true&fieldSelector=metadata.name=" + small)
	watch.Expect("ADDED", small)
	f.acknowledged.mustSet(c, small, "")
	watch.Expect("DELETED", small)
	watch.Close()

	c.Delete(held)
	c.Patch(held, `{"metadata":{"finalizers":["example.com/two"]}}`)
	c.Patch(held, `{"metadata":{"finalizers":null}}`)
	c.Expect(http.StatusNotFound, http.MethodGet, held, "")

	c.Delete(fmt.Sprint(e2e.Namespaces, "/doomed", phase))
	c.AwaitCode(http.StatusNotFound, fmt.Sprint(e2e.Namespaces, "/doomed", phase))
}

// worksWhileFull calls refill while the server is down, since a stop gives space back.
func (f *fullBoard) worksWhileFull(refill func()) {
	f.t.Helper()
	refill()
	f.readsAndDeletes(0)
	for i, restart := range []struct {
		name  string
		end   func(*program)
		flags []string
	}{
		{"a clean stop", (*program).stop, nil},
		{"a kill", (*program).kill, nil},
		{"a kill, on another port", (*program).kill, []string{"--listen", "127.0.0.1:0"}},
	} {
		f.t.Logf("starting after %s", restart.name)
		f.writeUntilRefused()
		restart.end(f.server)
		refill()
		f.server, f.client = f.boot(restart.flags...)
		f.readsAndDeletes(i + 1)
	}
	f.writeUntilRefused()
}

func (f *fullBoard) deleteAll(prefix string, count int) {
	f.t.Helper()
	for i := range count {
		f.acknowledged.mustSet(f.client, fmt.Sprint(prefix, i), "")
	}
}

func (f *fullBoard) takesWritesAgain() {
	f.t.Helper()
	for i := range 8 { // room may come back bit by bit
		e2e.Eventually(f.t, "writes are taken again", func() bool {
			time.Sleep(50 * time.Millisecond)
			return succeeded(f.acknowledged.set(f.client, fmt.Sprint("again", i), padded("", 256<<10)))
		})
	}
	f.client.Read("/readyz")
	e2e.Eventually(f.t, "the kubeconfig has the new port", func() bool { return f.connect().Config.Host == f.client.Config.Host })
	f.cutPower(losesAll)
	f.recovers(f.acknowledged.verifyAndWrite)
}

func testFilledByServer(t *testing.T) {
	b := e2e.Build(t)
	f := newFullBoard(t, b, smallDiskMiB)
	f.worksWhileFull(func() {})
	f.deleteAll("filler", f.fillers)
	f.takesWritesAgain()
}

func testFilledByNeighbour(t *testing.T) {
	b := e2e.Build(t)
	f := newFullBoard(t, b, largeDiskMiB)
	other := f.disk.newNeighbour()
	f.worksWhileFull(other.takeAll)
	e2e.Check(t, os.Remove(other.path))
	f.takesWritesAgain()
}

func testFullWithoutReserve(t *testing.T) {
	b := e2e.Build(t)
	f := newFullBoard(t, b, smallDiskMiB)
	other := f.disk.newNeighbour()
	for _, end := range []func(*program){(*program).kill, (*program).stop} {
		end(f.server)
		e2e.Check(t, os.Truncate(filepath.Join(f.dir, "coracle.db-reserve"), 0))
		f.disk.sync()
		other.takeAll()
		f.server, f.client = f.boot()
		f.writeUntilRefused()
		f.acknowledged.verify(f.client)
	}
	e2e.Check(t, os.Remove(other.path))
	f.takesWritesAgain()
}

func testFullCopyWithoutReserve(t *testing.T) {
	b := e2e.Build(t)
	f := newFullBoard(t, b, smallDiskMiB)
	f.server.stop()
	database := filepath.Join(f.dir, "coracle.db")
	e2e.Check(t, os.WriteFile(database+".copy", e2e.Must(os.ReadFile(database)), 0o600))
	e2e.Check(t, errors.Join(os.Rename(database+".copy", database), os.Remove(database+"-reserve")))
	f.disk.sync()
	other := f.disk.newNeighbour()
	other.takeAll()
	f.server, f.client = f.boot()
	f.server.stop()
	other.takeAll()
	f.server, f.client = f.boot()
	f.acknowledged.verify(f.client)
	e2e.Check(t, os.Remove(other.path))
	e2e.Eventually(t, "a write is taken", func() bool { return succeeded(f.acknowledged.set(f.client, "later", "v")) })
	if version := f.client.Get(e2e.ConfigMaps).Metadata.ResourceVersion; len(version) < len("4294967296") {
		t.Errorf("the copy has given out revision %s, which the original may have used", version)
	}
	f.takesWritesAgain()
}

func testFilledByGreedyNeighbour(t *testing.T) {
	b := e2e.Build(t)
	const large = 16
	f := newFullBoard(t, b, largeDiskMiB)
	f.acknowledged.fill(f.client, "large", large, 256<<10)
	other := f.disk.newNeighbour()
	stop := other.keepTaking()
	f.worksWhileFull(func() {})
	f.deleteAll("large", large)
	stop()
	e2e.Check(t, os.Remove(other.path))
	f.takesWritesAgain()
}
