//go:build interop

package consistency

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
	"github.com/coracle/coracle/server/e2e"
)

// serverGroup is three server processes on a database of their own, and what their clients have seen.
type serverGroup struct {
	t         *testing.T
	binary    e2e.Binary
	database  *postgres.Instance
	processes [3]*exec.Cmd
	servers   [3]atomic.Pointer[e2e.Cluster]

	clock    atomic.Int64
	answered [3]atomic.Int64
	mu       sync.Mutex
	history  []porcupine.Operation
	// unknownOutcome has the writes whose client was not told the outcome, and refused has those that got 503.
	unknownOutcome, refused []porcupine.Operation
}

func (s *serverGroup) start(i int) {
	dir := s.t.TempDir()
	s.processes[i] = s.binary.Command(s.t, nil, "serve", "--datastore", s.database.URL, "--data-dir", dir)
	process := s.processes[i]
	e2e.Check(s.t, process.Start())
	s.t.Cleanup(func() { _ = process.Wait() }) // it is killed when the test ends
	e2e.Eventually(s.t, "the server is ready", func() bool {
		kubeconfig, err := os.ReadFile(filepath.Join(dir, "admin.kubeconfig"))
		if err == nil {
			s.servers[i].Store(e2e.Connect(s.t, kubeconfig))
		}
		return err == nil
	})
}

func (s *serverGroup) signal(i int, signal syscall.Signal) {
	e2e.Check(s.t, s.processes[i].Process.Signal(signal))
}

// awaitWork returns once each of some servers has answered more requests.
func (s *serverGroup) awaitWork(servers ...int) {
	for _, i := range servers {
		enough := s.answered[i].Load() + 60
		e2e.Eventually(s.t, fmt.Sprint("server ", i, " answers"), func() bool { return s.answered[i].Load() >= enough })
	}
}

// listAcross takes each object from another server.
func (s *serverGroup) listAcross(first int) (out registerOutput, err error) {
	for next, i := "", first; ; i++ {
		got, err := s.servers[i%3].Load().Try(http.MethodGet, e2e.ConfigMaps+"?limit=1&continue="+url.QueryEscape(next), "")
		if err != nil {
			return out, err
		}
		out.take(got)
		if got.Code != http.StatusOK || got.Object().Metadata.Continue == "" {
			return out, nil
		}
		next = got.Object().Metadata.Continue
	}
}

// operate makes requests of the servers that it is given, at random, until ctx ends.
func (s *serverGroup) operate(ctx context.Context, client int, servers ...int) {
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
			out, err = operate(s.servers[i].Load(), in)
		}
		op.Output, op.Return = out, s.clock.Add(1)
		into := &s.history
		switch {
		case errors.Is(err, syscall.ECONNREFUSED), out.code == http.StatusServiceUnavailable:
			into = &s.refused
		case err != nil, out.code == http.StatusGatewayTimeout:
			into = &s.unknownOutcome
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

// watchOnEachServer watches for a short while on one server after another, until it has seen the last object.
func (s *serverGroup) watchOnEachServer(via e2e.Transport, seed uint64, cursor string) (seen []e2e.Event) {
	random := rand.New(rand.NewPCG(2, seed))
	for s.t.Context().Err() == nil {
		c := s.servers[random.IntN(3)].Load()
		w, err := via.Try(c, e2e.ConfigMaps+"?watch=true&allowWatchBookmarks=true&timeoutSeconds=1&resourceVersion="+cursor)
		if err != nil {
			time.Sleep(20 * time.Millisecond)
			continue
		}
		for left := random.IntN(100); left > 0; left-- {
			e, err := w.Next()
			if err != nil {
				break
			}
			seen, cursor = append(seen, e), e.Object.Version()
			if e.Type == "ERROR" || e.Object.Metadata.Name == "last" {
				return seen
			}
		}
		w.Close()
	}
	return seen
}

// watchOnOneServer watches on one server, which ends the watch only if its database is slow to restart.
func watchOnOneServer(via e2e.Transport, c *e2e.Cluster, cursor string) (seen []e2e.Event) {
	for c.T.Context().Err() == nil {
		w, err := via.Try(c, e2e.ConfigMaps+"?watch=true&resourceVersion="+cursor)
		if err != nil {
			time.Sleep(20 * time.Millisecond) // as a client backs off
			continue
		}
		e, err := w.Next()
		for ; err == nil && e.Type != "ERROR"; e, err = w.Next() {
			seen, cursor = append(seen, e), e.Object.Version()
			if e.Object.Metadata.Name == "last" {
				return seen
			}
		}
		if !errors.Is(err, io.EOF) {
			c.T.Errorf("the watch ended with %+v, %v", e, err)
			break
		}
	}
	return seen
}

// resolveWrites finds out from the log what became of each write, and returns the history with those in doubt that took effect.
func (s *serverGroup) resolveWrites(log []e2e.Event) []porcupine.Operation {
	written, deletes := map[string]int64{}, 0
	for _, e := range log[:len(log)-1] {
		if value := e.Object.Data["v"]; e.Type == "DELETED" {
			deletes++
		} else {
			e2e.Equal(s.t, "the earlier revision of "+value, written[value], 0)
			written[value] = e.Object.Revision()
		}
	}
	for _, op := range s.refused {
		e2e.Equal(s.t, "the revision of a refused write", written[op.Input.(registerInput).value], 0)
	}
	history := slices.Clone(s.history)
	for _, op := range history {
		in, out := op.Input.(registerInput), op.Output.(registerOutput)
		switch {
		case in.verb == "get" || in.verb == "list" || out.code > http.StatusCreated:
		case in.verb == "delete":
			deletes--
		default:
			e2e.Equal(s.t, "the revision of an acknowledged write", written[in.value], out.objects[in.key].revision)
			delete(written, in.value)
		}
	}
	for _, op := range s.unknownOutcome {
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
	e2e.Equal(s.t, "writes that nobody made", len(written), 0)
	e2e.Equal(s.t, "the log has every acknowledged delete", deletes >= 0, true)
	return history
}

// wantGuarantees compares what a watcher saw with the log, to check that the watch was ordered, unique, reliable and resumable.
func wantGuarantees(t *testing.T, seen, log []e2e.Event) (bookmarks int) {
	t.Helper()
	describe := func(e e2e.Event) string {
		return fmt.Sprint(e.Type, e.Object.Metadata.Name, e.Object.Data, e.Object.Version(), e.Object.Message)
	}
	for _, e := range seen {
		if e.Type == "BOOKMARK" {
			bookmarks++
			e2e.Equal(t, "a bookmark vouches only for what was sent", e.Object.Revision() < log[0].Object.Revision(), true)
			continue
		}
		e2e.Equal(t, "event", describe(e), describe(log[0]))
		log = log[1:]
	}
	e2e.Equal(t, "events that never came", len(log), 0)
	return bookmarks
}

func (s *serverGroup) restartDatabase(end func() error) {
	e2e.Check(s.t, end())
	for i := range s.servers {
		c := s.servers[i].Load()
		c.Expect(http.StatusServiceUnavailable, http.MethodGet, e2e.ConfigMaps, "")
		c.Expect(http.StatusServiceUnavailable, http.MethodPost, e2e.Nodes, e2e.Named("refused"))
		c.Expect(http.StatusInternalServerError, http.MethodGet, "/readyz", "")
		c.Expect(http.StatusOK, http.MethodGet, "/livez", "")
	}
	e2e.Check(s.t, s.database.Resume())
	s.awaitWork(0, 1, 2)
}

func TestInteropThreeServersStayLinearizableAndKeepTheWatchGuaranteesThroughFaults(t *testing.T) {
	s := &serverGroup{t: t, binary: e2e.Build(t), database: postgres.Own(t)}
	for i := range s.servers {
		s.start(i)
	}
	survivor := s.servers[2].Load()
	base := survivor.Get(e2e.ConfigMaps).Version()

	load, stop := context.WithCancel(t.Context())
	defer stop()
	var clients, watchers sync.WaitGroup
	for client, servers := range [][]int{{0}, {1}, {2}, {0, 1, 2}, {0, 1, 2}, {0, 1, 2}} {
		clients.Go(func() { s.operate(load, client, servers...) })
	}
	vias := e2e.Transports()
	seen := make([][]e2e.Event, 2*len(vias))
	for i, via := range vias {
		watchers.Go(func() { seen[2*i] = watchOnOneServer(via, survivor, base) })
		watchers.Go(func() { seen[2*i+1] = s.watchOnEachServer(via, uint64(i), base) })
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
	survivor.Create(e2e.ConfigMaps, e2e.Named("last"))
	watchers.Wait()

	log := watchOnOneServer(vias[0], s.servers[1].Load(), base)
	for i := range log[1:] {
		e2e.Equal(t, "the revisions rise", log[i].Object.Revision() < log[i+1].Object.Revision(), true)
	}
	bookmarks := 0
	for _, events := range seen {
		bookmarks += wantGuarantees(t, events, log)
	}
	wantLinearizable(t, s.resolveWrites(log))
	t.Logf("%d answered, %d refused, %d in doubt; %d events, %d bookmarks", len(s.history),
		len(s.refused), len(s.unknownOutcome), len(log), bookmarks)
}
