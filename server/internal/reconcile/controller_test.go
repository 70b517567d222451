package reconcile

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/sqlstore"
)

var errFailed = errors.New("it failed")

// fixture runs a controller in a synctest bubble, and notes when each key is reconciled.
type fixture struct {
	*Controller[string]
	t     *testing.T
	began time.Time

	mu    sync.Mutex
	calls map[string][]time.Duration
	log   bytes.Buffer
}

func start(t *testing.T, options Options[string]) *fixture {
	f := &fixture{t: t, began: time.Now(), calls: map[string][]time.Duration{}}
	reconcile := options.Reconcile
	options.Name, options.OnEveryServer = "test", true
	options.Reconcile = func(ctx context.Context, key string) (Result, error) {
		f.note(key)
		return reconcile(ctx, key)
	}
	f.Controller = New(&Runtime{Logger: slog.New(slog.NewTextHandler(&f.log, nil)), Metrics: prometheus.NewRegistry()}, options)
	var running sync.WaitGroup
	running.Go(func() { _ = f.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return f
}

func (f *fixture) note(key string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls[key] = append(f.calls[key], time.Since(f.began))
}

// expectAfter lets the bubble's time pass, and checks the milliseconds at which a key has been reconciled since the last check.
func (f *fixture) expectAfter(passed time.Duration, key string, milliseconds ...int64) {
	f.t.Helper()
	time.Sleep(passed)
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	var got []int64
	for _, at := range f.calls[key] {
		got = append(got, at.Milliseconds())
	}
	delete(f.calls, key)
	if !slices.Equal(got, milliseconds) {
		f.t.Fatalf("%s was reconciled at %v ms, want %v", key, got, milliseconds)
	}
}

func TestBackoffGrowsToItsLimitAndASuccessResetsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var isFailing atomic.Bool
		isFailing.Store(true)
		f := start(t, Options[string]{MaxBackoff: 50 * time.Millisecond, Reconcile: func(context.Context, string) (Result, error) {
			if isFailing.Load() {
				return Result{}, errFailed
			}
			return Result{}, nil
		}})
		f.Add("a")
		f.expectAfter(200*time.Millisecond, "a", 0, 10, 30, 70, 120, 170)
		isFailing.Store(false)
		f.expectAfter(800*time.Millisecond, "a", 220)
		if lines := strings.Count(f.log.String(), "\n"); lines != 1 {
			t.Errorf("the same error was logged %d times", lines)
		}
		isFailing.Store(true)
		f.Add("a")
		f.expectAfter(50*time.Millisecond, "a", 1000, 1010, 1030)
	})
}

func TestAKeyThatIsHeldBackStillBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, Options[string]{Reconcile: func(context.Context, string) (Result, error) {
			return Result{NotBefore: 25 * time.Millisecond}, errFailed
		}})
		f.Add("a")
		f.expectAfter(400*time.Millisecond, "a", 0, 25, 50, 90, 170, 330)
	})
}

func TestWhichErrorsAreRetriedAndLogged(t *testing.T) {
	pods := corev1.Resource("pods")
	terminating := apierrors.NewForbidden(pods, "a", errFailed)
	terminating.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
	for _, c := range []struct {
		err       error
		isRetried bool
		logged    string
	}{
		{apierrors.NewForbidden(pods, "a", errFailed), true, "level=WARN"},
		{apierrors.NewConflict(pods, "a", errFailed), true, ""},
		{sqlstore.ErrNoRoom, true, ""},
		{errFailed, true, "level=ERROR"},
		{terminating, false, ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := start(t, Options[string]{Reconcile: func(context.Context, string) (Result, error) { return Result{}, c.err }})
			f.Add("a")
			want := []int64{0}
			if c.isRetried {
				want = append(want, 10)
			}
			f.expectAfter(20*time.Millisecond, "a", want...)
			if got := f.log.String(); !strings.Contains(got, c.logged) || c.logged == "" && got != "" {
				t.Errorf("%v: the log has %q", c.err, got)
			}
		})
	}
}

func TestOnlyTheNewestTimerCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		afters := []time.Duration{time.Second, 3 * time.Second, time.Second, 0}
		f := start(t, Options[string]{Reconcile: func(context.Context, string) (Result, error) {
			after := afters[0]
			afters = afters[1:]
			return Result{After: after}, nil
		}})
		f.Add("a")
		f.expectAfter(500*time.Millisecond, "a", 0)
		f.Add("a")
		f.expectAfter(3500*time.Millisecond, "a", 500, 3500)
		f.Add("a")
		f.expectAfter(time.Hour, "a", 4000)
	})
}

func TestAPanicFailsOnlyItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, Options[string]{Workers: 1, Reconcile: func(_ context.Context, key string) (Result, error) {
			if key == "bad" {
				panic("a bug")
			}
			return Result{}, nil
		}})
		f.Add("bad")
		f.Add("good")
		f.expectAfter(20*time.Millisecond, "bad", 0, 10)
		f.expectAfter(0, "good", 0)
	})
}

func TestConcurrentKeysShareTheWorkersAndOneKeyNeverOverlaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, Options[string]{Workers: 2, Reconcile: func(context.Context, string) (Result, error) {
			time.Sleep(time.Second)
			return Result{}, nil
		}})
		f.Add("a")
		f.expectAfter(100*time.Millisecond, "a", 0)
		for _, key := range []string{"a", "a", "b", "c", "c"} {
			f.Add(key)
		}
		f.expectAfter(time.Minute, "b", 100)
		f.expectAfter(0, "c", 1000)
		f.expectAfter(0, "a", 1100)
	})
}

func TestASourceBacksOffUntilItHasRunForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs := 0
		f := start(t, Options[string]{
			MaxBackoff: time.Second,
			Reconcile:  func(context.Context, string) (Result, error) { return Result{}, nil },
			Sources: []Source[string]{{Run: func(_ context.Context, queue Queue[string]) error {
				queue.Add("run")
				runs++
				switch runs {
				case 4:
					time.Sleep(2 * time.Second)
				case 6:
					return nil
				}
				return errFailed
			}}},
		})
		f.expectAfter(time.Hour, "run", 0, 10, 30, 70, 2080, 2100)
	})
}

func TestASourceWaitsWhileTheQueueIsLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 3 * longQueue
		var added, reconciled atomic.Int32
		resume := make(chan struct{})
		start(t, Options[string]{
			Workers: 1,
			Reconcile: func(context.Context, string) (Result, error) {
				<-resume
				reconciled.Add(1)
				return Result{}, nil
			},
			Sources: []Source[string]{{Run: func(ctx context.Context, queue Queue[string]) error {
				for i := 0; i < keys && queue.AddWait(ctx, strconv.Itoa(i)) == nil; i++ {
					added.Add(1)
				}
				return nil
			}}},
		})
		synctest.Wait()
		if added.Load() != longQueue+1 {
			t.Errorf("%d keys were taken", added.Load())
		}
		close(resume)
		synctest.Wait()
		if reconciled.Load() != keys {
			t.Errorf("%d keys were reconciled", reconciled.Load())
		}
	})
}
