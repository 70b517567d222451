package consistency

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

const registers = 2

// register is one ConfigMap. The zero value is an absent one.
type register struct {
	value    string
	revision int64
}

type registerState struct {
	objects [registers]register
	newest  int64
}

type registerInput struct {
	verb       string
	key        int
	value      string
	ifRevision int64
}

// inDoubt stands for the code of a reply that never came.
const inDoubt = -1

type registerOutput struct {
	code    int
	objects [registers]register
}

// stepRegisters is the sequential specification. The keys are not checked apart, since lists and revisions span them.
func stepRegisters(state registerState, in registerInput, out registerOutput) (bool, registerState) {
	current, returned := state.objects[in.key], out.objects[in.key]
	switch {
	case in.verb == "list":
		return out.objects == state.objects, state
	case out.code == inDoubt: // a delete, which may also be ordered after every other operation
		if in.ifRevision == 0 || in.ifRevision == current.revision {
			state.objects[in.key] = register{}
		}
		return true, state
	case in.verb == "create" && current.revision != 0:
		return out.code == http.StatusConflict, state
	case in.verb != "create" && current.revision == 0:
		return out.code == http.StatusNotFound, state
	case in.verb == "get":
		return returned == current, state
	case in.ifRevision != 0 && in.ifRevision != current.revision:
		return out.code == http.StatusConflict, state
	case in.verb == "delete":
		state.objects[in.key] = register{}
		return out.code == http.StatusOK, state
	}
	isValid := returned.value == in.value && returned.revision > state.newest
	state.objects[in.key], state.newest = returned, returned.revision
	return isValid, state
}

func operate(c *e2e.Cluster, in registerInput) (out registerOutput, err error) {
	name, version := fmt.Sprint(in.key), ""
	if in.ifRevision != 0 {
		version = fmt.Sprintf(`"resourceVersion":"%d"`, in.ifRevision)
	}
	var got e2e.Reply
	switch path := e2e.ConfigMaps + "/" + name; in.verb {
	case "list":
		got, err = c.Try(http.MethodGet, e2e.ConfigMaps, "")
	case "get":
		got, err = c.Try(http.MethodGet, path, "")
	case "create":
		got, err = c.Try(http.MethodPost, e2e.ConfigMaps, e2e.WithData(name, in.value))
	case "update":
		got, err = c.Try(http.MethodPut, path, e2e.WithData(name, in.value))
	case "patch":
		got, err = c.Try(http.MethodPatch, path, fmt.Sprintf(`{"metadata":{%s},"data":{"v":%q}}`, version, in.value), e2e.MergePatch)
	case "delete":
		got, err = c.Try(http.MethodDelete, path, fmt.Sprintf(`{"preconditions":{%s}}`, version))
	}
	if err == nil {
		out.take(got)
	}
	return out, err
}

func (out *registerOutput) take(got e2e.Reply) {
	out.code = got.Code
	for _, o := range append(got.Object().Items, got.Object()) {
		if o.Data != nil {
			out.objects[o.Metadata.Name[0]-'0'] = register{o.Data["v"], o.Revision()}
		}
	}
}

// randomInput makes some writes depend on what their client saw last.
func randomInput(random *rand.Rand, value string, known [registers]register) registerInput {
	verbs := []string{"list", "get", "create", "create", "update", "patch", "patch", "patch", "delete"}
	in := registerInput{verb: verbs[random.IntN(len(verbs))], key: random.IntN(registers), value: value}
	if (in.verb == "patch" || in.verb == "delete") && random.IntN(2) == 0 {
		in.ifRevision = known[in.key].revision
	}
	return in
}

func recordHistory(c *e2e.Cluster, seed uint64) []porcupine.Operation {
	const clients, operationsEach = 6, 120
	var clock atomic.Int64
	histories := make([][]porcupine.Operation, clients)
	var running sync.WaitGroup
	for client := range clients {
		running.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(client)))
			var known [registers]register
			for i := range operationsEach {
				in := randomInput(random, fmt.Sprint(client, "-", i), known)
				call := clock.Add(1)
				out := e2e.Must(operate(c, in))
				histories[client] = append(histories[client], porcupine.Operation{
					ClientId: client, Input: in, Call: call, Output: out, Return: clock.Add(1),
				})
				known[in.key] = out.objects[in.key]
			}
		})
	}
	running.Wait()
	return slices.Concat(histories...)
}

func wantLinearizable(t *testing.T, history []porcupine.Operation) {
	t.Helper()
	model := porcupine.Model{
		Init: func() any { return registerState{} },
		Step: func(state, in, out any) (bool, any) {
			return stepRegisters(state.(registerState), in.(registerInput), out.(registerOutput))
		},
	}
	e2e.Equal(t, "the history", porcupine.CheckOperationsTimeout(model, history, e2e.Timeout), porcupine.Ok)

	// The model must be able to fail: repeat the first successful get after everything else.
	stale := history[slices.IndexFunc(history, func(op porcupine.Operation) bool {
		return op.Input.(registerInput).verb == "get" && op.Output.(registerOutput).code == http.StatusOK
	})]
	stale.Call, stale.Return = 1<<40, 1<<41
	e2e.Equal(t, "the history with a stale read", porcupine.CheckOperationsTimeout(model, append(history, stale), e2e.Timeout),
		porcupine.Illegal)
}

func TestConcurrentReadsAndWritesAreLinearizable(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			wantLinearizable(t, recordHistory(e2e.Start(t, server.Config{DataDir: t.TempDir(), HistoryAge: 20 * time.Millisecond}), seed))
		})
	}
}

func TestConcurrentPatchesOfOneObjectAllLand(t *testing.T) {
	t.Parallel()
	const writers = 100
	c := e2e.Start(t, server.Config{DataDir: t.TempDir()})
	c.Create(e2e.ConfigMaps, e2e.Named("shared"))
	var running sync.WaitGroup
	for i := range writers {
		running.Go(func() { c.Patch(e2e.ConfigMaps+"/shared", fmt.Sprintf(`{"data":{"k%d":""}}`, i)) })
	}
	running.Wait()
	e2e.Equal(t, "keys", len(c.Get(e2e.ConfigMaps+"/shared").Data), writers)
}
