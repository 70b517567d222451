package webhook

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestHungWebhooksShareABoundAndLeaveRoomForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := &NewCaller(nil, 48<<20, nil).limiter
		fill := func(name string) (reservations []*reservation) {
			for len(reservations) < 10_000 {
				taken, err := limiter.reserve(t.Context(), &Hook{id: hookID{name: name}}, 0)
				if apierrors.IsTooManyRequests(err) {
					break
				}
				reservations = append(reservations, taken)
			}
			return reservations
		}
		first, second, third := fill("first"), fill("second"), fill("third")
		if len(first) != 512 || len(second) != 512 || len(third) != 21 {
			t.Fatalf("got %d, %d and %d seats", len(first), len(second), len(third))
		}
		began := time.Now()
		if len(fill("first")) > 0 || time.Since(began) > 0 {
			t.Fatal("a slow webhook's full room was entered or waited for")
		}
		for _, taken := range append(first, third...) {
			taken.release()
		}
		if again := fill("first"); len(again) != 512 {
			t.Fatalf("got %d seats after all had left", len(again))
		}
	})
}

func TestABurstWaitsForRoomAtAPromptWebhook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, hook := &NewCaller(nil, 48<<20, nil).limiter, new(Hook)
		for range 20 {
			taken, err := limiter.reserve(t.Context(), hook, 6<<20)
			if err != nil {
				t.Fatal(err)
			}
			time.AfterFunc(100*time.Millisecond, taken.release)
		}
	})
}

func TestFewLargeRepliesAreReadAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller := NewCaller(nil, 48<<20, nil)
		read := func(size int, rest io.Reader) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			body := io.MultiReader(strings.NewReader(strings.Repeat("x", size)), rest)
			_, err := caller.readReply(ctx, &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(body)}, 0)
			return err
		}
		stalled, end := io.Pipe()
		defer end.Close()
		for range maxLargeReplies {
			go func() { _ = read(100<<10, stalled) }()
		}
		synctest.Wait()
		if small, large := read(100, http.NoBody), read(100<<10, http.NoBody); small != nil || !errors.Is(large, context.DeadlineExceeded) {
			t.Fatalf("a small reply gave %v, and a large one %v", small, large)
		}
	})
}
