package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
)

const day = 24 * time.Hour

// datedCluster is a server that can be switched off, with a named token, a join token and an account's token that are good for an hour.
type datedCluster struct {
	*cluster
	clock                wrongClock
	settings             server.Config
	named, join, account string
}

func startDated(t *testing.T, at time.Time) *datedCluster {
	d := new(datedCluster)
	d.clock.set(at)
	d.settings = server.Config{DataDir: t.TempDir(), Now: d.clock.now}
	d.cluster = start(t, d.settings)
	d.named, d.join = d.tokenFor("hour", `"user":"ann","lifetimeSeconds":3600`).config.BearerToken, d.inviter().config.BearerToken
	d.account = d.accountToken("default", `"expirationSeconds":3600`)
	return d
}

func (d *datedCluster) restartAt(at time.Time) {
	d.stop()
	d.clock.set(at)
	d.cluster = start(d.t, d.settings)
}

func (d *datedCluster) accepts(want bool, tokens ...string) {
	d.t.Helper()
	for i, token := range tokens {
		if code := must(d.withToken(token).try(http.MethodGet, "/api", "")).code; (code != http.StatusUnauthorized) != want {
			d.t.Fatalf("token %d got %d at %v", i, code, d.clock.now())
		}
	}
}

func (d *datedCluster) awaitStatus(field, want string) {
	d.t.Helper()
	for _, name := range []string{"hour", "invitation"} {
		d.awaitValue(namedTokens+"/"+name, "status."+field, want)
	}
}

func (d *datedCluster) awaitDatesInAnHour() {
	d.t.Helper()
	for _, name := range []string{"hour", "invitation"} {
		eventually(d.t, "the date has been corrected", func() bool {
			date := must(time.Parse(time.RFC3339, d.read(namedTokens+"/"+name).at("status.expirationTimestamp")))
			return (time.Until(date) - time.Hour).Abs() < 10*time.Minute
		})
	}
}

func TestTokensExpireWhileTheServerIsOff(t *testing.T) {
	t.Parallel()
	d := startDated(t, time.Now())
	board := d.withToken(d.join).enrol("a").config.BearerToken
	d.restartAt(time.Now().Add(50 * time.Minute))
	d.accepts(true, d.named, d.join, d.account)
	d.restartAt(time.Now().Add(61 * time.Minute))
	d.accepts(false, d.named, d.join, d.account)
	d.awaitStatus("expiredByClock", "true")

	d.restartAt(time.Unix(0, 0))
	d.accepts(false, d.named, d.join)
	d.accepts(true, board)

	// The clock was ahead after all.
	d.restartAt(time.Now())
	d.accepts(true, d.named, d.join, d.account, board)
	d.awaitStatus("expiredByClock", "")
}

func TestAnAbsurdClockExpiresNoToken(t *testing.T) {
	t.Parallel()
	d := startDated(t, time.Now())
	for _, at := range []time.Time{time.Unix(0, 0), time.Now().AddDate(10, 0, 0), time.Now().AddDate(100, 0, 0)} {
		d.restartAt(at)
		d.accepts(true, d.named, d.join, d.account)
	}
}

func TestTheDatesOfTokensAreCorrectedWithTheClock(t *testing.T) {
	t.Parallel()
	for name, wrong := range map[string]time.Time{
		"1970": time.Unix(0, 0), "stale": time.Now().Add(-3 * day), "ahead": time.Now().Add(30 * day), "far ahead": time.Now().AddDate(70, 0, 0),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := startDated(t, wrong)
			if name == "1970" || name == "far ahead" { // these show themselves, even if no run has seen the clock being set
				d.restartAt(time.Now())
			}
			d.clock.set(time.Now())
			d.accepts(true, d.named, d.join, d.account)
			d.awaitDatesInAnHour()
			d.restartAt(time.Now())
			d.accepts(true, d.named, d.join)
			d.restartAt(time.Now().Add(2 * time.Hour))
			d.accepts(false, d.named, d.join)
		})
	}
}

func TestAWatchEndsAtItsTokensDate(t *testing.T) {
	t.Parallel()
	d := startDated(t, time.Now())
	d.grant("ann", "ann", rule("watch", "", "nodes"))
	d.grant("account", "system:serviceaccount:default:default", rule("watch", "", "nodes"))
	d.restartAt(time.Now()) // as from fake-hwclock, after a day without power
	watches := []*stream{d.withToken(d.named).watchHTTP(nodes + "?watch=true"), d.withToken(d.account).watchHTTP(nodes + "?watch=true")}
	d.clock.set(time.Now().Add(day))
	d.accepts(false, d.named, d.account)
	for _, watch := range watches {
		watch.expectRevoked(http.StatusUnauthorized)
	}
}

func TestMovingATokensDateTakesTheRightToMakeIt(t *testing.T) {
	t.Parallel()
	d := startDated(t, time.Now())
	d.grant("bob", "bob", rule("patch", "coracle.internal", "tokens/status"))
	bob, status := d.user("bob"), namedTokens+"/hour/status"
	for _, change := range []string{`"expirationTimestamp":"2200-01-01T00:00:00Z"`, `"datedAtUptimeMilliseconds":999999999`} {
		bob.expect(http.StatusForbidden, http.MethodPatch, status, `{"status":{`+change+`}}`, mergePatch)
	}
	bob.patch(status, `{"status":{"expired":true}}`)
}

func TestABoardWaitsOutAServerClockThatIsAhead(t *testing.T) {
	t.Parallel()
	b, d := build(t), startDated(t, time.Now())
	token := d.operator().joinToken("")
	d.restartAt(time.Now().AddDate(1, 0, 0))
	env, _ := agentSettings(t, d.config.Host)
	a := b.agent(t, append(env, "CORACLE_TOKEN="+token))
	a.log.await(t, "expired by the server's clock")
	d.clock.set(time.Now())
	a.connects()
}
