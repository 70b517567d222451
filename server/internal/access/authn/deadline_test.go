package authn

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/controller/controllertest"
	"github.com/coracle/coracle/sqlstore"
)

func TestOnlyASleepLetsTheClockEndATokenOfThisRun(t *testing.T) {
	t.Parallel()
	issued := time.Date(2030, time.May, 1, 0, 0, 0, 0, time.UTC)
	d := deadline{uptime: time.Hour, date: issued.Add(time.Hour), isOfThisRun: true}
	now := clockReading{wall: issued.Add(2 * time.Hour), uptime: time.Minute}
	for slept, wasAsleep := range map[time.Duration]bool{0: false, 119 * time.Minute: true} {
		timeAsleep := func() time.Duration { return slept }
		_, isRedated := d.betterDate(now, timeAsleep)
		if hasPassed := d.hasPassedByClock(now, timeAsleep); hasPassed != wasAsleep || isRedated == wasAsleep {
			t.Errorf("after a sleep of %v: has passed %v, gets a new date %v", slept, hasPassed, isRedated)
		}
	}
}

func TestAStoredTokenWithoutADateGoesByItsCreation(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sqlstore.Options{})
	for created, isGood := range map[time.Time]bool{time.Now(): true, time.Unix(0, 0): true, time.Now().Add(-2 * time.Hour): false} {
		token := &resources.Token{Spec: resources.TokenSpec{LifetimeSeconds: 3600}, Status: resources.TokenStatus{ExpiresAtUptime: 3600}}
		token.CreationTimestamp = metav1.NewTime(created)
		if err := f.checkDate(f.deadlineOf(token)); (err == nil) != isGood {
			t.Errorf("a token from %v: %v", created, err)
		}
	}
}

func TestAnUnusedTokenAgesWhileTheClockIsNotSet(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sqlstore.Options{})
	f.runtime.Now = func() time.Time { return time.Unix(0, 0) }
	controllertest.Run(t, f.Run)
	f.create("tokens", "", fmt.Sprintf(`{"metadata":{"name":"t"},"spec":{"sha256":"%064d","user":"ann","lifetimeSeconds":3600}}`, 0))
	before := f.store.Clock().Saved()
	controllertest.Eventually(t, "the uptime is saved without any write", func() bool {
		f.tokenStatus.Add(resources.Key{Name: "t"}) // in place of waiting for the next look at the clock
		return f.store.Clock().Saved() > before+time.Second
	})
}

func TestAShortRunCountsTowardsALifetime(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sqlstore.Options{})
	f.runtime.Now = func() time.Time { return time.Unix(0, 0) }
	controllertest.Run(t, f.Run)
	token := f.accountToken(f.create("serviceaccounts", "ns", `{"metadata":{"name":"app"}}`), time.Hour)
	before := f.store.Clock().Saved()
	controllertest.Eventually(t, "the uptime is saved without any write", func() bool {
		must(f.Authenticate(t.Context(), nil, token))
		return f.store.Clock().Saved() > before+time.Second
	})
}
