//go:build interop

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/scripts/postgres"
)

func TestInteropAWatchFromARevisionThatARestoreHasLostListsAgain(t *testing.T) {
	t.Parallel()
	b, database, dump := build(t), postgres.Own(t), filepath.Join(t.TempDir(), "dump")
	s := b.launch(t, datastoreFlag, database.URL)
	s.url()
	kubeconfig := b.kubeconfigOf(t, database.URL)
	c := s.with(kubeconfig)
	kept := c.create(configMaps, named("kept")).version()
	must(database.Client("pg_dump", "--format=custom", "--file="+dump))
	c.create(configMaps, named("lost"))
	page := c.get(configMaps + "?limit=1")
	s.stopQuietly()

	must(database.Client("pg_restore", "--clean", "--single-transaction", dump))
	c = b.launch(t, datastoreFlag, database.URL).with(kubeconfig)
	resuming := configMaps + "?watch=true&resourceVersion="
	c.watchHTTP(resuming + page.version()).expectFailure(http.StatusGone)
	for i := range 20 { // more than were lost
		equal(t, "the revision is new", c.create(configMaps, named(fmt.Sprint("new-", i))).revision() > page.revision(), true)
	}
	for _, via := range transports() {
		via.open(c, resuming+page.version()).expectFailure(http.StatusGone)
		via.open(c, resuming+kept).expect("ADDED", "new-0")
	}
	c.expect(http.StatusGone, http.MethodGet, configMaps+"?limit=1&continue="+url.QueryEscape(page.Metadata.Continue), "")
	c.expect(http.StatusGone, http.MethodGet, configMaps+"?resourceVersionMatch=Exact&resourceVersion="+page.version(), "")
}

func TestInteropARetryIsNoWayToAWriteThatTheStandbyLacks(t *testing.T) {
	t.Parallel()
	const waiting = `FROM pg_stat_activity WHERE wait_event = 'SyncRep'`
	b, primary := build(t), postgres.Own(t)
	standby := primary.Standby(t)
	check(t, primary.AwaitStandby())
	both := fmt.Sprintf("%s&host=127.0.0.1,127.0.0.1&port=%d,%d", primary.URL, primary.Port(), standby.Port())
	first, second := b.launch(t, datastoreFlag, both), b.launch(t, datastoreFlag, both)
	first.url()
	kubeconfig := b.kubeconfigOf(t, both)
	servers := []*cluster{first.with(kubeconfig), second.with(kubeconfig)}
	made := servers[0].create(configMaps, `{"metadata":{"name":"a"},"data":{"v":"old"}}`)
	watch := servers[1].watchHTTP(configMaps + "?watch=true&resourceVersion=" + made.version())

	check(t, standby.Stop())
	const update = `{"metadata":{"name":"a"},"data":{"v":"new"}}`
	answered := make(chan int, 1)
	go func() {
		got, _ := servers[0].try(http.MethodPut, configMaps+"/a", update)
		answered <- got.code
	}()
	eventually(t, "an administrator has cancelled the write's wait", func() bool { // the leader's own commits wait too
		queried[int](t, primary.URL, `SELECT count(pg_cancel_backend(pid)) `+waiting)
		return len(answered) > 0
	})
	equal(t, "the answer", <-answered, http.StatusGatewayTimeout)
	servers[0].expect(http.StatusServiceUnavailable, http.MethodPut, configMaps+"/a", update)
	servers[1].expect(http.StatusServiceUnavailable, http.MethodGet, configMaps+"/a", "")
	watch.expectEnd()

	check(t, errors.Join(primary.Crash(), standby.Resume(), standby.Promote()))
	for _, c := range servers {
		c.awaitCode(http.StatusOK, configMaps+"/a")
		equal(t, "the value after a failover", c.get(configMaps + "/a").Data["v"], "old")
	}
}
