//go:build interop

package e2e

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
)

func startThree(t *testing.T, config server.Config) []*cluster {
	config.Datastore = postgres.Needed(t)
	return []*cluster{start(t, config), start(t, config), start(t, config)}
}

func TestInteropWhatOneServerHasAcknowledgedHoldsOnTheNextAtOnce(t *testing.T) {
	t.Parallel()
	database := postgres.Needed(t)
	relayed := postgres.NewRelay(t, database)
	relayed.Ignore("LISTEN") // so nothing but the request itself makes the second catch up in time
	a, b := start(t, server.Config{Datastore: database}), start(t, server.Config{Datastore: relayed.URL})
	for i := range 5 {
		name := fmt.Sprint("user", i)
		user := b.withToken(a.user(name).config.BearerToken)
		user.isRefused(http.StatusForbidden, nodes)
		a.grant(name, name, rule("list", "", "nodes"))
		user.get(nodes)
		a.remove(clusterBindings + "/" + name)
		user.isRefused(http.StatusForbidden, nodes)
		a.remove(namedTokens + "/" + name)
		user.isRefused(http.StatusUnauthorized, nodes)

		a.create(accounts, named(name))
		equal(t, "the account", b.withToken(a.accountToken(name, "")).whoami(), "system:serviceaccount:default:"+name)

		kind := "Kind" + string(rune('a'+i))
		a.create(definitions, definitionOf(kind, onlyV1))
		b.get("/apis/fleet.example/v1/" + strings.ToLower(kind) + "s")

		made := a.create(configMaps, named(name))
		watch := b.watchHTTP(configMaps + "?watch=true&resourceVersion=" + made.version())
		a.remove(configMaps + "/" + name)
		b.expect(http.StatusNotFound, http.MethodGet, configMaps+"/"+name, "")
		watch.expect("DELETED", name)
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
			got := servers[i%3].expect(http.StatusCreated, http.MethodPost, services, `{"metadata":{"generateName":"s-"},"spec":{"type":"NodePort","ports":[{"port":80}]}}`)
			given[i] = []string{got.at("spec.clusterIP"), got.at("spec.ports[0].nodePort")}
		})
	}
	creating.Wait()
	all := sets.New[string]()
	for _, pair := range given {
		all.Insert(pair...)
	}
	equal(t, "addresses and ports", len(all), 2*room)
}

func TestInteropControllersCompactionAndExpiryGoOnWithoutTheirServer(t *testing.T) {
	t.Parallel()
	servers := startThree(t, server.Config{HistoryAge: time.Second, EventTTL: time.Second})
	for len(servers) > 0 {
		name, last := fmt.Sprint("left", len(servers)), servers[len(servers)-1]
		owner := last.create(configMaps, named(name))
		last.create(ownSecrets, fmt.Sprintf(`{"metadata":{"name":%q,%s}}`, name, ownedBy(owner)))
		last.create("/api/v1/namespaces/default/events", fmt.Sprintf(`{"metadata":{"name":%q},"involvedObject":{"namespace":"default"}}`, name))
		last.remove(configMaps + "/" + name)
		last.awaitCode(http.StatusNotFound, ownSecrets+"/"+name)
		last.awaitCode(http.StatusNotFound, "/api/v1/namespaces/default/events/"+name)
		last.awaitCompacted(owner.version())

		leader := servers[slices.IndexFunc(servers, (*cluster).leads)]
		others := slices.DeleteFunc(slices.Clone(servers), (*cluster).leads)
		equal(t, "the servers that do not lead", len(others), len(servers)-1)
		leader.stop()
		servers = others
	}
}

func (c *cluster) leads() bool {
	return strings.Contains(string(c.expect(http.StatusOK, http.MethodGet, "/metrics", "").body), "\ncoracle_leading 1\n")
}

func TestInteropAWriteWithoutAnAnswerIsReportedAndMadeOnce(t *testing.T) {
	t.Parallel()
	relayed := postgres.NewRelay(t, postgres.Needed(t))
	c := startNoisy(t, server.Config{Datastore: relayed.URL})
	watch := c.watchHTTP(configMaps + "?watch=true")
	relayed.LoseAnswer("the-marker")
	got := c.expect(http.StatusGatewayTimeout, http.MethodPost, configMaps, `{"metadata":{"generateName":"once-"},"data":{"v":"the-marker"}}`)
	equal(t, "the message "+got.at("message"), strings.Contains(got.at("message"), "unknown"), true)
	equal(t, "Retry-After", got.header.Get("Retry-After"), "")
	made := c.get(configMaps).Items
	equal(t, "objects", len(made), 1)
	watch.expect("ADDED", made[0].Metadata.Name)
}

func TestInteropAServerCutOffFromTheDatabaseRefusesEndsItsWatchesAndThenCatchesUp(t *testing.T) {
	t.Parallel()
	database := postgres.Needed(t)
	relayed := postgres.NewRelay(t, database)
	cutOff, other := startNoisy(t, server.Config{Datastore: relayed.URL}), start(t, server.Config{Datastore: database})
	revoked := cutOff.user("revoked")
	other.grant("revoked", "revoked", rule("watch", "", "nodes"))
	resuming := configMaps + "?watch=true&resourceVersion=" + cutOff.get(configMaps).version()
	var watches []*stream
	for _, via := range transports() {
		watches = append(watches, via.open(cutOff, resuming))
	}
	many := cutOff.manyWatches()

	resume := relayed.Silence()
	defer resume()
	other.create(configMaps, named("meanwhile"))
	other.remove(namedTokens + "/revoked")
	cutOff.expect(http.StatusInternalServerError, http.MethodGet, "/readyz", "")
	revoked.isRefused(http.StatusServiceUnavailable, "/api")
	other.create("/api/v1/namespaces", named("led")) // the controllers move
	other.awaitCode(http.StatusOK, "/api/v1/namespaces/led/serviceaccounts/default")
	for _, w := range watches {
		w.expectEnd()
	}
	_, _, err := many.ReadMessage()
	equal(t, fmt.Sprint("the socket goes away in ", err), websocket.IsCloseError(err, websocket.CloseGoingAway), true)
	other.watchHTTP(resuming).expect("ADDED", "meanwhile")

	resume()
	cutOff.awaitCode(http.StatusOK, "/readyz")
	revoked.isRefused(http.StatusUnauthorized, "/api")
	resumed := cutOff.watchSocket(resuming)
	resumed.expect("ADDED", "meanwhile")
	other.create(configMaps, named("later"))
	resumed.expect("ADDED", "later")
}

func TestInteropARequestThatHasWrittenIsNeverToldThatItHasNot(t *testing.T) {
	t.Parallel()
	relayed := postgres.NewRelay(t, postgres.Needed(t))
	c := startNoisy(t, server.Config{Datastore: relayed.URL, DisabledControllers: []string{"endpoints", "endpoint-slices"}})
	c.create(services, `{"metadata":{"name":"marked"},"spec":{"ports":[{"port":80}]}}`)
	relayed.LoseRequest("endpoints\x00\x00\x00\x0edefault/marked") // the read of what goes along with the Service
	c.expect(http.StatusGatewayTimeout, http.MethodDelete, services+"/marked", "")
	c.awaitCode(http.StatusNotFound, services+"/marked")
}

func TestInteropAnOutageIsNotTakenForAWebhooksFailure(t *testing.T) {
	t.Parallel()
	relayed := postgres.NewRelay(t, postgres.Needed(t))
	c := startNoisy(t, server.Config{Datastore: relayed.URL})
	c.create("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", `{"metadata":{"name":"lenient"},"webhooks":[{
		"name":"lenient.fleet.example","failurePolicy":"Ignore","sideEffects":"None","admissionReviewVersions":["v1"],
		"clientConfig":{"service":{"namespace":"default","name":"the-marker"}},
		"rules":[{"operations":["CREATE"],"apiGroups":[""],"apiVersions":["v1"],"resources":["configmaps"]}]}]}`)
	relayed.LoseRequest("default/the-marker")
	c.expect(http.StatusServiceUnavailable, http.MethodPost, configMaps, named("unjudged"))
}
