package access

import (
	"net/http"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

const day = 24 * time.Hour

// datedCluster is a server that can be switched off, with a named token, a join token and an account's token that are good for an hour.
type datedCluster struct {
	*e2e.Cluster
	clock                wrongClock
	settings             server.Config
	named, join, account string
}

func startDated(t *testing.T, at time.Time) *datedCluster {
	d := new(datedCluster)
	d.clock.set(at)
	d.settings = server.Config{DataDir: t.TempDir(), Now: d.clock.now}
	d.Cluster = e2e.Start(t, d.settings)
	d.named, d.join = d.TokenFor("hour", `"user":"ann","lifetimeSeconds":3600`).Config.BearerToken, d.WithJoinToken().Config.BearerToken
	d.account = d.AccountToken("default", `"expirationSeconds":3600`)
	return d
}

func (d *datedCluster) restartAt(at time.Time) {
	d.Stop()
	d.clock.set(at)
	d.Cluster = e2e.Start(d.T, d.settings)
}

func (d *datedCluster) accepts(want bool, tokens ...string) {
	d.T.Helper()
	for i, token := range tokens {
		if code := e2e.Must(d.WithToken(token).Try(http.MethodGet, "/api", "")).Code; (code != http.StatusUnauthorized) != want {
			d.T.Fatalf("token %d got %d at %v", i, code, d.clock.now())
		}
	}
}

func (d *datedCluster) awaitStatus(field, want string) {
	d.T.Helper()
	for _, name := range []string{"hour", "invitation"} {
		d.AwaitValue(e2e.Tokens+"/"+name, "status."+field, want)
	}
}

func (d *datedCluster) awaitDatesInAnHour() {
	d.T.Helper()
	for _, name := range []string{"hour", "invitation"} {
		e2e.Eventually(d.T, "the date has been corrected", func() bool {
			date := e2e.Must(time.Parse(time.RFC3339, d.Read(e2e.Tokens+"/"+name).At("status.expirationTimestamp")))
			return (time.Until(date) - time.Hour).Abs() < 10*time.Minute
		})
	}
}

func TestTokensExpireWhileTheServerIsOff(t *testing.T) {
	t.Parallel()
	d := startDated(t, time.Now())
	board := d.WithToken(d.join).Join("a").Config.BearerToken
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
		"1970": time.Unix(0, 0), "stale": time.Now().Add(-3 * day), "ahead": time.Now().Add(30 * day),
		"far ahead": time.Now().AddDate(70, 0, 0),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := startDated(t, wrong)
			if name == "1970" || name == "far ahead" {
				// using these tokens makes the server check them, even if no run saw the clock change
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
	d.Grant("ann", "ann", e2e.Rule("watch", "", "nodes"))
	d.Grant("account", "system:serviceaccount:default:default", e2e.Rule("watch", "", "nodes"))
	d.restartAt(time.Now()) // as from fake-hwclock, after a day without power
	watches := []*e2e.Stream{
		d.WithToken(d.named).WatchHTTP(e2e.Nodes + "?watch=true"), d.WithToken(d.account).WatchHTTP(e2e.Nodes + "?watch=true"),
	}
	d.clock.set(time.Now().Add(day))
	d.accepts(false, d.named, d.account)
	for _, watch := range watches {
		expectRevoked(watch, http.StatusUnauthorized)
	}
}

func TestMovingATokensDateTakesTheRightToMakeIt(t *testing.T) {
	t.Parallel()
	d := startDated(t, time.Now())
	d.Grant("bob", "bob", e2e.Rule("patch", "coracle.internal", "tokens/status"))
	bob, status := d.User("bob"), e2e.Tokens+"/hour/status"
	for _, change := range []string{`"expirationTimestamp":"2200-01-01T00:00:00Z"`, `"datedAtUptimeMilliseconds":999999999`} {
		bob.Expect(http.StatusForbidden, http.MethodPatch, status, `{"status":{`+change+`}}`, e2e.MergePatch)
	}
	bob.Patch(status, `{"status":{"expired":true}}`)
}

func TestABoardWaitsOutAServerClockThatIsAhead(t *testing.T) {
	t.Parallel()
	b, d := e2e.Build(t), startDated(t, time.Now())
	token := d.CLI().JoinToken("")
	d.restartAt(time.Now().AddDate(1, 0, 0))
	env, _ := e2e.AgentSettings(t, d.Config.Host)
	a := b.Agent(t, append(env, "CORACLE_TOKEN="+token))
	a.Log.Await(t, "expired by the server's clock")
	d.clock.set(time.Now())
	a.AwaitConnected()
}
