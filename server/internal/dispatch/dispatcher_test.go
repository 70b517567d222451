package dispatch

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// The clock here is synctest's, so the delay is exact and not a measurement.
func TestThousandsOfBlockedTasksBarelyDelayAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d Dispatcher
		release, ran := make(chan struct{}), make(chan struct{})
		defer close(release)
		for range 5000 {
			d.NewTask(func() { <-release }).Schedule()
		}
		began := time.Now()
		d.NewTask(func() { close(ran) }).Schedule()
		<-ran
		if delay := time.Since(began); delay > 15*stuckAfter {
			t.Errorf("it waited for %v", delay)
		}
	})
}

func TestATaskRunsAloneAndAfterEverySchedule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d Dispatcher
		var produced, running atomic.Int64
		var consumed int64
		task := d.NewTask(func() {
			if running.Add(1) != 1 {
				t.Error("two runs at once")
			}
			consumed = produced.Load()
			running.Add(-1)
		})
		var producers sync.WaitGroup
		for range 8 {
			producers.Go(func() {
				for range 5000 {
					produced.Add(1)
					task.Schedule()
				}
			})
		}
		producers.Wait()
		synctest.Wait()
		if consumed != produced.Load() {
			t.Errorf("the last run saw %d of %d", consumed, produced.Load())
		}
	})
}
