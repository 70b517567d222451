//go:build interop

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/coracle/coracle/scripts/postgres"
)

// site is three server processes on a database of their own, and what their clients have seen.
type site struct {
	t         *testing.T
	binary    binary
	database  *postgres.Instance
	processes [3]*exec.Cmd
	servers   [3]atomic.Pointer[cluster]

	clock    atomic.Int64
	answered [3]atomic.Int64
	mu       sync.Mutex
	history  []porcupine.Operation
	// doubtful are the writes whose outcome their client was not told, and refused those that got 503.
	doubtful, refused []porcupine.Operation
}

func (s *site) start(i int) {
	dir := s.t.TempDir()
	s.processes[i] = s.binary.command(s.t, nil, "serve", "--datastore", s.database.URL, "--data-dir", dir)
	process := s.processes[i]
	check(s.t, process.Start())
	s.t.Cleanup(func() { _ = process.Wait() }) // the end of the test has killed it
	eventually(s.t, "the server is ready", func() bool {
		kubeconfig, err := os.ReadFile(filepath.Join(dir, "admin.kubeconfig"))
		if err == nil {
			s.servers[i].Store(connect(s.t, kubeconfig))
		}
		return err == nil
	})
}

func (s *site) signal(i int, signal syscall.Signal) {
	check(s.t, s.processes[i].Process.Signal(signal))
}

// awaitWork returns once each of some servers has answered more requests.
func (s *site) awaitWork(servers ...int) {
	for _, i := range servers {
		enough := s.answered[i].Load() + 60
		eventually(s.t, fmt.Sprint("server ", i, " answers"), func() bool { return s.answered[i].Load() >= enough })
	}
}

// listAcross takes each object from another server.
func (s *site) listAcross(first int) (out registerOutput, err error) {
	for next, i := "", first; ; i++ {
		got, err := s.servers[i%3].Load().try(http.MethodGet, configMaps+"?limit=1&continue="+url.QueryEscape(next), "")
		if err != nil {
			return out, err
		}
		if out.take(got); got.code != http.StatusOK || got.object().Metadata.Continue == "" {
			return out, nil
		}
		next = got.object().Metadata.Continue
	}
}

// operate makes requests of the servers that it is given, at random, until ctx ends.
func (s *site) operate(ctx context.Context, client int, servers ...int) {
	random := rand.New(rand.NewPCG(1, uint64(client)))
	var known [registers]register
	for n := 0; ctx.Err() == nil; n++ {
		in, i := randomInput(random, fmt.Sprint(client, "-", n), known), servers[random.IntN(len(servers))]
		op := porcupine.Operation{Input: in, Call: s.clock.Add(1)}
		var out registerOutput
		var err error
		if in.verb == "list" && len(servers) > 1 {
			out, err = s.listAcross(i)
		} else {
			out, err = s.servers[i].Load().operate(in)
		}
		op.Output, op.Return = out, s.clock.Add(1)
		into := &s.history
		switch {
		case errors.Is(err, syscall.ECONNREFUSED), out.code == http.StatusServiceUnavailable:
			into = &s.refused
		case err != nil, out.code == http.StatusGatewayTimeout:
			into = &s.doubtful
		default:
			known[in.key] = out.objects[in.key]
			s.answered[i].Add(1)
		}
		s.mu.Lock()
		*into = append(*into, op)
		s.mu.Unlock()
		if into != &s.history {
			time.Sleep(20 * time.Millisecond) // as a client backs off
		}
	}
}

// roam watches for a short while on one server after another, until it has seen the last object.
func (s *site) roam(via transport, seed uint64, cursor string) (seen []event) {
	random := rand.New(rand.NewPCG(2, seed))
	for s.t.Context().Err() == nil {
		c := s.servers[random.IntN(3)].Load()
		w, err := via.try(c, configMaps+"?watch=true&allowWatchBookmarks=true&timeoutSeconds=1&resourceVersion="+cursor)
		if err != nil {
			time.Sleep(20 * time.Millisecond)
			continue
		}
		for left := random.IntN(100); left > 0; left-- {
			e, err := w.next()
			if err != nil {
				break
			}
			if seen, cursor = append(seen, e), e.Object.version(); e.Type == "ERROR" || e.Object.Metadata.Name == "last" {
				return seen
			}
		}
		w.close()
	}
	return seen
}

// untilLast watches on one server, which ends the watch only if its database is slow to restart.
func untilLast(via transport, c *cluster, cursor string) (seen []event) {
	for c.t.Context().Err() == nil {
		w, err := via.try(c, configMaps+"?watch=true&resourceVersion="+cursor)
		if err != nil {
			time.Sleep(20 * time.Millisecond) // as a client backs off
			continue
		}
		e, err := w.next()
		for ; err == nil && e.Type != "ERROR"; e, err = w.next() {
			if seen, cursor = append(seen, e), e.Object.version(); e.Object.Metadata.Name == "last" {
				return seen
			}
		}
		if !errors.Is(err, io.EOF) {
			c.t.Errorf("the watch ended with %+v, %v", e, err)
			break
		}
	}
	return seen
}

// settle finds out from the log what became of each write, and returns the history with those in doubt that took effect.
func (s *site) settle(log []event) []porcupine.Operation {
	written, deletes := map[string]int64{}, 0
	for _, e := range log[:len(log)-1] {
		if value := e.Object.Data["v"]; e.Type == "DELETED" {
			deletes++
		} else {
			equal(s.t, "the earlier revision of "+value, written[value], 0)
			written[value] = e.Object.revision()
		}
	}
	for _, op := range s.refused {
		equal(s.t, "the revision of a refused write", written[op.Input.(registerInput).value], 0)
	}
	history := slices.Clone(s.history)
	for _, op := range history {
		in, out := op.Input.(registerInput), op.Output.(registerOutput)
		switch {
		case in.verb == "get" || in.verb == "list" || out.code > http.StatusCreated:
		case in.verb == "delete":
			deletes--
		default:
			equal(s.t, "the revision of an acknowledged write", written[in.value], out.objects[in.key].revision)
			delete(written, in.value)
		}
	}
	for _, op := range s.doubtful {
		in, out := op.Input.(registerInput), registerOutput{code: inDoubt}
		if revision := written[in.value]; revision != 0 {
			out.code, out.objects[in.key] = http.StatusOK, register{in.value, revision}
			delete(written, in.value)
		} else if in.verb != "delete" {
			continue
		}
		op.Output, op.Return = out, 1<<42
		history = append(history, op)
	}
	equal(s.t, "writes that nobody made", len(written), 0)
	equal(s.t, "the log has every acknowledged delete", deletes >= 0, true)
	return history
}

// wantGuarantees compares what a watcher saw with the log, which holds it to being ordered, unique, reliable and resumable.
func wantGuarantees(t *testing.T, seen, log []event) (bookmarks int) {
	t.Helper()
	describe := func(e event) string {
		return fmt.Sprint(e.Type, e.Object.Metadata.Name, e.Object.Data, e.Object.version(), e.Object.Message)
	}
	for _, e := range seen {
		if e.Type == "BOOKMARK" {
			bookmarks++
			equal(t, "a bookmark vouches only for what was sent", e.Object.revision() < log[0].Object.revision(), true)
			continue
		}
		equal(t, "event", describe(e), describe(log[0]))
		log = log[1:]
	}
	equal(t, "events that never came", len(log), 0)
	return bookmarks
}

func (s *site) restartDatabase(end func() error) {
	check(s.t, end())
	for i := range s.servers {
		c := s.servers[i].Load()
		c.expect(http.StatusServiceUnavailable, http.MethodGet, configMaps, "")
		c.expect(http.StatusServiceUnavailable, http.MethodPost, nodes, named("refused"))
		c.expect(http.StatusInternalServerError, http.MethodGet, "/readyz", "")
		c.expect(http.StatusOK, http.MethodGet, "/livez", "")
	}
	check(s.t, s.database.Resume())
	s.awaitWork(0, 1, 2)
}

func TestInteropThreeServersStayLinearizableAndKeepTheWatchGuaranteesThroughFaults(t *testing.T) {
	s := &site{t: t, binary: build(t), database: postgres.Own(t)}
	for i := range s.servers {
		s.start(i)
	}
	survivor := s.servers[2].Load()
	base := survivor.get(configMaps).version()

	load, stop := context.WithCancel(t.Context())
	defer stop()
	var clients, watchers sync.WaitGroup
	for client, servers := range [][]int{{0}, {1}, {2}, {0, 1, 2}, {0, 1, 2}, {0, 1, 2}} {
		clients.Go(func() { s.operate(load, client, servers...) })
	}
	vias := transports()
	seen := make([][]event, 2*len(vias))
	for i, via := range vias {
		watchers.Go(func() { seen[2*i] = untilLast(via, survivor, base) })
		watchers.Go(func() { seen[2*i+1] = s.roam(via, uint64(i), base) })
	}

	s.awaitWork(0, 1, 2)
	for i, end := range []func() error{s.database.Stop, s.database.Crash} { // the first server leads
		s.signal(i, syscall.SIGKILL)
		s.awaitWork(1-i, 2)
		s.start(i)
		s.awaitWork(0, 1, 2)
		s.restartDatabase(end)
	}
	s.signal(0, syscall.SIGSTOP)
	s.awaitWork(1, 2)
	s.signal(0, syscall.SIGCONT)
	s.awaitWork(0, 1, 2)
	stop()
	clients.Wait()
	survivor.create(configMaps, named("last"))
	watchers.Wait()

	log := untilLast(vias[0], s.servers[1].Load(), base)
	for i := range log[1:] {
		equal(t, "the revisions rise", log[i].Object.revision() < log[i+1].Object.revision(), true)
	}
	bookmarks := 0
	for _, events := range seen {
		bookmarks += wantGuarantees(t, events, log)
	}
	wantLinearizable(t, s.settle(log))
	t.Logf("%d answered, %d refused, %d in doubt; %d events, %d bookmarks", len(s.history), len(s.refused), len(s.doubtful), len(log), bookmarks)
}
