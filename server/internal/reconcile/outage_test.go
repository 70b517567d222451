package reconcile

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coracle/coracle/sqlstore"
)

func TestAFullDiskGetsFewTriesHoweverManyKeysFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hasRoom atomic.Bool
		f := start(t, Options[string]{Workers: 1, OutagePause: time.Second, Reconcile: func(context.Context, string) (Result, error) {
			if hasRoom.Load() {
				return Result{}, nil
			}
			return Result{}, sqlstore.ErrNoRoom
		}})
		f.Add("a")
		f.Add("b")
		f.expectAfter(4500*time.Millisecond, "a", 0, 2000, 4000)
		f.expectAfter(0, "b", 1000, 3000)
		hasRoom.Store(true)
		f.expectAfter(time.Minute, "a", 5000)
		f.expectAfter(0, "b", 5000)
	})
}

func TestADamagedObjectIsNoOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, Options[string]{Workers: 1, OutagePause: time.Second, Reconcile: func(context.Context, string) (Result, error) {
			return Result{}, new(sqlstore.DamagedError)
		}})
		f.Add("a")
		f.expectAfter(50*time.Millisecond, "a", 0, 10, 30)
	})
}
