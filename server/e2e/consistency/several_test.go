//go:build interop

package consistency

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/scripts/postgres"
	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func startThree(t *testing.T, config server.Config) []*e2e.Cluster {
	config.Datastore = postgres.Needed(t)
	return []*e2e.Cluster{e2e.Start(t, config), e2e.Start(t, config), e2e.Start(t, config)}
}

func TestInteropWhatOneServerHasAcknowledgedHoldsOnTheNextAtOnce(t *testing.T) {
	t.Parallel()
	database := postgres.Needed(t)
	relayed := postgres.NewRelay(t, database)
	relayed.Ignore("LISTEN") // so nothing but the request itself makes the second catch up in time
	a, b := e2e.Start(t, server.Config{Datastore: database}), e2e.Start(t, server.Config{Datastore: relayed.URL})
	for i := range 5 {
		name := fmt.Sprint("user", i)
		user := b.WithToken(a.User(name).Config.BearerToken)
		user.ExpectGet(http.StatusForbidden, e2e.Nodes)
		a.Grant(name, name, e2e.Rule("list", "", "nodes"))
		user.Get(e2e.Nodes)
		a.Delete(e2e.ClusterRoleBindings + "/" + name)
		user.ExpectGet(http.StatusForbidden, e2e.Nodes)
		a.Delete(e2e.Tokens + "/" + name)
		user.ExpectGet(http.StatusUnauthorized, e2e.Nodes)

		a.Create(e2e.ServiceAccounts, e2e.Named(name))
		e2e.Equal(t, "the account", b.WithToken(a.AccountToken(name, "")).WhoAmI(), "system:serviceaccount:default:"+name)

		kind := "Kind" + string(rune('a'+i))
		a.Create(e2e.CRDs, e2e.CRDOf(kind, e2e.OnlyV1))
		b.Get("/apis/fleet.example/v1/" + strings.ToLower(kind) + "s")

		made := a.Create(e2e.ConfigMaps, e2e.Named(name))
		watch := b.WatchHTTP(e2e.ConfigMaps + "?watch=true&resourceVersion=" + made.Version())
		a.Delete(e2e.ConfigMaps + "/" + name)
		b.Expect(http.StatusNotFound, http.MethodGet, e2e.ConfigMaps+"/"+name, "")
		watch.Expect("DELETED", name)
	}
}

func TestInteropServersNeverGiveOutTheSameAddressOrPort(t *testing.T) {
	t.Parallel()
	const room = 29
	servers := startThree(t, server.Config{
		ServiceClusterIPRanges: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/27")}, FirstNodePort: 31000, LastNodePort: 31000 + room - 1,
	})
	given := make([][]string, room)
	var creating sync.WaitGroup
	for i := range given {
		creating.Go(func() {
			got := servers[i%3].Expect(http.StatusCreated, http.MethodPost, e2e.Services,
				`{"metadata":{"generateName":"s-"},"spec":{"type":"NodePort","ports":[{"port":80}]}}`)
			given[i] = []string{got.At("spec.clusterIP"), got.At("spec.ports[0].nodePort")}
		})
	}
	creating.Wait()
	all := sets.New[string]()
	for _, pair := range given {
		all.Insert(pair...)
	}
	e2e.Equal(t, "addresses and ports", len(all), 2*room)
}

func TestInteropControllersCompactionAndExpiryGoOnWithoutTheirServer(t *testing.T) {
	t.Parallel()
	servers := startThree(t, server.Config{HistoryAge: time.Second, EventTTL: time.Second})
	for len(servers) > 0 {
		name, last := fmt.Sprint("left", len(servers)), servers[len(servers)-1]
		owner := last.Create(e2e.ConfigMaps, e2e.Named(name))
		last.Create(e2e.Secrets, fmt.Sprintf(`{"metadata":{"name":%q,%s}}`, name, e2e.OwnedBy(owner)))
		last.Create("/api/v1/namespaces/default/events",
			fmt.Sprintf(`{"metadata":{"name":%q},"involvedObject":{"namespace":"default"}}`, name))
		last.Delete(e2e.ConfigMaps + "/" + name)
		last.AwaitCode(http.StatusNotFound, e2e.Secrets+"/"+name)
		last.AwaitCode(http.StatusNotFound, "/api/v1/namespaces/default/events/"+name)
		last.AwaitCompacted(owner.Version())

		leader := servers[slices.IndexFunc(servers, isLeader)]
		others := slices.DeleteFunc(slices.Clone(servers), isLeader)
		e2e.Equal(t, "the servers that do not lead", len(others), len(servers)-1)
		leader.Stop()
		servers = others
	}
}

func isLeader(c *e2e.Cluster) bool {
	return strings.Contains(string(c.Expect(http.StatusOK, http.MethodGet, "/metrics", "").Body), "\ncoracle_leading 1\n")
}

func TestInteropAWriteWithoutAnAnswerIsReportedAndMadeOnce(t *testing.T) {
	t.Parallel()
	relayed := postgres.NewRelay(t, postgres.Needed(t))
	c := e2e.StartIgnoringLogs(t, server.Config{Datastore: relayed.URL})
	watch := c.WatchHTTP(e2e.ConfigMaps + "?watch=true")
	relayed.LoseAnswer("the-marker")
	got := c.Expect(http.StatusGatewayTimeout, http.MethodPost, e2e.ConfigMaps,
		`{"metadata":{"generateName":"once-"},"data":{"v":"the-marker"}}`)
	e2e.Equal(t, "the message "+got.At("message"), strings.Contains(got.At("message"), "unknown"), true)
	e2e.Equal(t, "Retry-After", got.Header.Get("Retry-After"), "")
	made := c.Get(e2e.ConfigMaps).Items
	e2e.Equal(t, "objects", len(made), 1)
	watch.Expect("ADDED", made[0].Metadata.Name)
}

func TestInteropAServerCutOffFromTheDatabaseRefusesEndsItsWatchesAndThenCatchesUp(t *testing.T) {
	t.Parallel()
	database := postgres.Needed(t)
	relayed := postgres.NewRelay(t, database)
	cutOff, other := e2e.StartIgnoringLogs(t, server.Config{Datastore: relayed.URL}), e2e.Start(t, server.Config{Datastore: database})
	revoked := cutOff.User("revoked")
	other.Grant("revoked", "revoked", e2e.Rule("watch", "", "nodes"))
	resuming := e2e.ConfigMaps + "?watch=true&resourceVersion=" + cutOff.Get(e2e.ConfigMaps).Version()
	var watches []*e2e.Stream
	for _, via := range e2e.Transports() {
		watches = append(watches, via.Open(cutOff, resuming))
	}
	many := cutOff.MultiWatch()

	resume := relayed.Silence()
	defer resume()
	other.Create(e2e.ConfigMaps, e2e.Named("meanwhile"))
	other.Delete(e2e.Tokens + "/revoked")
	cutOff.Expect(http.StatusInternalServerError, http.MethodGet, "/readyz", "")
	revoked.ExpectGet(http.StatusServiceUnavailable, "/api")
	other.Create("/api/v1/namespaces", e2e.Named("led")) // the controllers move
	other.AwaitCode(http.StatusOK, "/api/v1/namespaces/led/serviceaccounts/default")
	for _, w := range watches {
		w.ExpectEnd()
	}
	_, _, err := many.ReadMessage()
	e2e.Equal(t, fmt.Sprint("the socket goes away in ", err), websocket.IsCloseError(err, websocket.CloseGoingAway), true)
	other.WatchHTTP(resuming).Expect("ADDED", "meanwhile")

	resume()
	cutOff.AwaitCode(http.StatusOK, "/readyz")
	revoked.ExpectGet(http.StatusUnauthorized, "/api")
	resumed := cutOff.WatchSocket(resuming)
	resumed.Expect("ADDED", "meanwhile")
	other.Create(e2e.ConfigMaps, e2e.Named("later"))
	resumed.Expect("ADDED", "later")
}

func TestInteropARequestThatHasWrittenIsNeverToldThatItHasNot(t *testing.T) {
	t.Parallel()
	relayed := postgres.NewRelay(t, postgres.Needed(t))
	c := e2e.StartIgnoringLogs(t, server.Config{Datastore: relayed.URL, DisabledControllers: []string{"endpoints", "endpoint-slices"}})
	c.Create(e2e.Services, `{"metadata":{"name":"marked"},"spec":{"ports":[{"port":80}]}}`)
	relayed.LoseRequest("endpoints\x00\x00\x00\x0edefault/marked") // the read of what goes along with the Service
	c.Expect(http.StatusGatewayTimeout, http.MethodDelete, e2e.Services+"/marked", "")
	c.AwaitCode(http.StatusNotFound, e2e.Services+"/marked")
}

func TestInteropAnOutageIsNotTakenForAWebhooksFailure(t *testing.T) {
	t.Parallel()
	relayed := postgres.NewRelay(t, postgres.Needed(t))
	c := e2e.StartIgnoringLogs(t, server.Config{Datastore: relayed.URL})
	c.Create("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", `{"metadata":{"name":"lenient"},"webhooks":[{
		"name":"lenient.fleet.example","failurePolicy":"Ignore","sideEffects":"None","admissionReviewVersions":["v1"],
		"clientConfig":{"service":{"namespace":"default","name":"the-marker"}},
		"rules":[{"operations":["CREATE"],"apiGroups":[""],"apiVersions":["v1"],"resources":["configmaps"]}]}]}`)
	relayed.LoseRequest("default/the-marker")
	c.Expect(http.StatusServiceUnavailable, http.MethodPost, e2e.ConfigMaps, e2e.Named("unjudged"))
}
