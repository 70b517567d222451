//go:build interop

package storage

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/scripts/postgres"
	"github.com/coracle/coracle/server/e2e"
)

func TestInteropAWatchFromARevisionThatARestoreHasLostListsAgain(t *testing.T) {
	t.Parallel()
	b, database, dump := e2e.Build(t), postgres.Own(t), filepath.Join(t.TempDir(), "dump")
	s := launchServer(t, b, e2e.DatastoreFlag, database.URL)
	s.url()
	kubeconfig := kubeconfigOf(t, b, database.URL)
	c := s.connectWith(kubeconfig)
	kept := c.Create(e2e.ConfigMaps, e2e.Named("kept")).Version()
	e2e.Must(database.Client("pg_dump", "--format=custom", "--file="+dump))
	c.Create(e2e.ConfigMaps, e2e.Named("lost"))
	page := c.Get(e2e.ConfigMaps + "?limit=1")
	s.stopQuietly()

	e2e.Must(database.Client("pg_restore", "--clean", "--single-transaction", dump))
	c = launchServer(t, b, e2e.DatastoreFlag, database.URL).connectWith(kubeconfig)
	resuming := e2e.ConfigMaps + "?watch=true&resourceVersion="
	c.WatchHTTP(resuming + page.Version()).ExpectFailure(http.StatusGone)
	for i := range 20 { // more than were lost
		e2e.Equal(t, "the revision is new", c.Create(e2e.ConfigMaps, e2e.Named(fmt.Sprint("new-", i))).Revision() > page.Revision(), true)
	}
	for _, via := range e2e.Transports() {
		via.Open(c, resuming+page.Version()).ExpectFailure(http.StatusGone)
		via.Open(c, resuming+kept).Expect("ADDED", "new-0")
	}
	c.Expect(http.StatusGone, http.MethodGet, e2e.ConfigMaps+"?limit=1&continue="+url.QueryEscape(page.Metadata.Continue), "")
	c.Expect(http.StatusGone, http.MethodGet, e2e.ConfigMaps+"?resourceVersionMatch=Exact&resourceVersion="+page.Version(), "")
}

func TestInteropARetryIsNoWayToAWriteThatTheStandbyLacks(t *testing.T) {
	t.Parallel()
	const waiting = `FROM pg_stat_activity WHERE wait_event = 'SyncRep'`
	b, primary := e2e.Build(t), postgres.Own(t)
	standby := primary.Standby(t)
	e2e.Check(t, primary.AwaitStandby())
	both := fmt.Sprintf("%s&host=127.0.0.1,127.0.0.1&port=%d,%d", primary.URL, primary.Port(), standby.Port())
	first, second := launchServer(t, b, e2e.DatastoreFlag, both), launchServer(t, b, e2e.DatastoreFlag, both)
	first.url()
	kubeconfig := kubeconfigOf(t, b, both)
	servers := []*e2e.Cluster{first.connectWith(kubeconfig), second.connectWith(kubeconfig)}
	made := servers[0].Create(e2e.ConfigMaps, `{"metadata":{"name":"a"},"data":{"v":"old"}}`)
	watch := servers[1].WatchHTTP(e2e.ConfigMaps + "?watch=true&resourceVersion=" + made.Version())

	e2e.Check(t, standby.Stop())
	const update = `{"metadata":{"name":"a"},"data":{"v":"new"}}`
	answered := make(chan int, 1)
	go func() {
		got, _ := servers[0].Try(http.MethodPut, e2e.ConfigMaps+"/a", update)
		answered <- got.Code
	}()
	e2e.Eventually(t, "an administrator has cancelled the write's wait", func() bool { // the leader's own commits wait too
		queryValue[int](t, primary.URL, `SELECT count(pg_cancel_backend(pid)) `+waiting)
		return len(answered) > 0
	})
	e2e.Equal(t, "the answer", <-answered, http.StatusGatewayTimeout)
	servers[0].Expect(http.StatusServiceUnavailable, http.MethodPut, e2e.ConfigMaps+"/a", update)
	servers[1].Expect(http.StatusServiceUnavailable, http.MethodGet, e2e.ConfigMaps+"/a", "")
	watch.ExpectEnd()

	e2e.Check(t, errors.Join(primary.Crash(), standby.Resume(), standby.Promote()))
	for _, c := range servers {
		c.AwaitCode(http.StatusOK, e2e.ConfigMaps+"/a")
		e2e.Equal(t, "the value after a failover", c.Get(e2e.ConfigMaps + "/a").Data["v"], "old")
	}
}
