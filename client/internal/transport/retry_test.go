package transport

import (
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestDelaysGrowToALimitAndDiffer(t *testing.T) {
	var backoff Backoff
	if first := backoff.Next(nil); first <= 0 || first > initialDelay {
		t.Errorf("the first delay is %v", first)
	}
	late := map[time.Duration]bool{}
	for attempt := range 100 {
		if delay := backoff.Next(nil); attempt > 10 {
			late[delay] = true
			if delay < defaultMaxDelay/2 || delay > defaultMaxDelay {
				t.Errorf("delay %d is %v", attempt, delay)
			}
		}
	}
	if len(late) < 2 {
		t.Error("the delays are all alike")
	}
	backoff.MaxDelay = time.Second
	if delay := backoff.Next(nil); delay > time.Second {
		t.Errorf("limited to 1s, it waits %v", delay)
	}
	if delay := new(Backoff).Next(apierrors.NewTooManyRequests("", 20)); delay < 20*time.Second {
		t.Errorf("asked for 20s, it waits %v", delay)
	}
}
