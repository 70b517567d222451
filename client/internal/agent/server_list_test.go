package agent

import (
	"context"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestServersGetLongerOnlyWhileNoneAnswersInTime(t *testing.T) {
	r, err := newServerList([]string{"https://a", "https://b", "https://a:443/"})
	if err != nil || len(r.all) != 2 {
		t.Fatalf("got %v and %v", r, err)
	}
	silent, dead, unavailable := context.DeadlineExceeded, syscall.ECONNREFUSED, apierrors.NewServiceUnavailable("")
	for i, round := range []struct {
		failures []error
		want     time.Duration
	}{
		{[]error{dead, dead}, failoverTimeout},
		{[]error{silent, dead}, 2 * failoverTimeout},
		{[]error{silent, silent}, 4 * failoverTimeout},
		{[]error{silent, silent}, exchangeTimeout},
		{[]error{silent, unavailable}, failoverTimeout},
	} {
		r.adjustTimeout(round.failures)
		if r.timeout != round.want {
			t.Fatalf("after round %d a server gets %v, want %v", i, r.timeout, round.want)
		}
	}
}
