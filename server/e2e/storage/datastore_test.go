//go:build interop

package storage

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/coracle/coracle/scripts/postgres"
	"github.com/coracle/coracle/server/e2e"
)

// servingProcess is one run of `coracle serve`, whose log the test checks itself.
type servingProcess struct{ *e2e.Background }

func launchServer(t *testing.T, b e2e.Binary, args ...string) servingProcess {
	return servingProcess{e2e.RunInBackground(t, b.Command(t, nil, append([]string{"serve"}, args...)...))}
}

func (s servingProcess) url() string {
	s.T.Helper()
	const greeting = `serving at (\S+)\. `
	e2e.Eventually(s.T, "the server serves", func() bool { return s.HasExited() || strings.Contains(s.Log.String(), "kubectl get") })
	wantOutput(s.T, s.Log.String(), "kubectl get")
	return regexp.MustCompile(greeting).FindStringSubmatch(s.Log.String())[1]
}

// connectWith connects with a kubeconfig that may have been made for another server.
func (s servingProcess) connectWith(kubeconfig string) *e2e.Cluster {
	s.T.Helper()
	return e2e.Connect(s.T, regexp.MustCompile(`server: \S+`).ReplaceAll([]byte(kubeconfig), []byte("server: "+s.url())))
}

func (s servingProcess) stopQuietly() {
	s.T.Helper()
	s.Stop()
	e2e.Equal(s.T, "the server has logged", strings.Contains(s.Log.String(), "level="), false)
}

// pauseUntilLeaseEnds stops the only server of a datastore for longer than its lease lasts.
func (s servingProcess) pauseUntilLeaseEnds(datastore string) (wake func()) {
	const locks = `SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND classid = current_schema()::regnamespace`
	e2e.Check(s.T, s.Command.Process.Signal(syscall.SIGSTOP))
	e2e.Eventually(s.T, "the lease has ended", func() bool { return queryValue[int](s.T, datastore, locks) == 0 })
	return func() { e2e.Check(s.T, s.Command.Process.Signal(syscall.SIGCONT)) }
}

func queryValue[T any](t *testing.T, datastore, query string) (value T) {
	t.Helper()
	conn := e2e.Must(pgx.Connect(t.Context(), datastore))
	defer conn.Close(t.Context())
	e2e.Check(t, conn.QueryRow(t.Context(), query).Scan(&value))
	return value
}

func kubeconfigOf(t *testing.T, b e2e.Binary, datastore string, more ...string) string {
	t.Helper()
	return succeeds(t, b, append([]string{"admin", "kubeconfig", e2e.DatastoreFlag, datastore}, more...)...)
}

func TestInteropServersThatStartTogetherShareOneSetOfKeys(t *testing.T) {
	t.Parallel()
	b, datastore, dir := e2e.Build(t), postgres.Needed(t), filepath.Join(t.TempDir(), "new")
	refuses(t, b, "holds no Coracle cluster", "admin", "kubeconfig", e2e.DatastoreFlag, datastore)
	servers := []servingProcess{
		launchServer(t, b, e2e.DatastoreFlag, datastore, "--data-dir", dir),
		launchServer(t, b, "--config", e2e.WriteFile(t, "datastore: "+strings.Replace(datastore, "postgres://", "postgresql://", 1))),
		{e2e.RunInBackground(t, b.Command(t, []string{"CORACLE_DATASTORE=" + datastore}, "serve"))},
	}
	servers[0].url()
	kubeconfig := string(e2e.Must(os.ReadFile(dir + "/admin.kubeconfig")))
	e2e.Equal(t, "the printed kubeconfig", kubeconfigOf(t, b, datastore, "--data-dir", dir), kubeconfig)
	first := servers[0].connectWith(kubeconfig)
	createCanary(first)
	first.Create(e2e.ServiceAccounts, e2e.Named("robot"))
	account := first.AccountToken("robot", "")
	certified := succeeds(t, b, "certificate", "create", e2e.DatastoreFlag, datastore, "--user", "ann")
	for _, s := range servers {
		s.connectWith(kubeconfig).WantCanary()
		e2e.Equal(t, "the account", s.connectWith(kubeconfig).WithToken(account).WhoAmI(), "system:serviceaccount:default:robot")
		e2e.Equal(t, "the certificate's user", s.connectWith(certified).WhoAmI(), "ann")
	}
	wantOutput(t, servers[1].Log.String(), "coracle admin kubeconfig --datastore URL --server "+servers[1].url())
	stored := queryValue[[]byte](t, datastore, `SELECT string_agg(body, '') || (SELECT credentials FROM common) FROM log`)
	e2e.Equal(t, "plain text", e2e.HoldsCanary(map[string]string{"": string(stored)}) || bytes.Contains(stored, []byte("ca.key")), false)
	for _, s := range servers {
		s.stopQuietly()
	}
	e2e.Equal(t, "files", len(e2e.FilesUnder(t, dir)), 2)
	refuses(t, b, "add --datastore", "serve", "--data-dir", dir)
	refuses(t, b, "add --datastore", "backup", "--data-dir", dir, "file")
}

func TestInteropEveryServerRefusesARotatedTokenAtOnce(t *testing.T) {
	t.Parallel()
	b, datastore, dir := e2e.Build(t), postgres.Needed(t), t.TempDir()
	awake, asleep := launchServer(t, b, e2e.DatastoreFlag, datastore, "--data-dir", dir), launchServer(t, b, e2e.DatastoreFlag, datastore)
	awake.url()
	for round := range 3 {
		old := kubeconfigOf(t, b, datastore)
		clients := []*e2e.Cluster{asleep.connectWith(old), awake.connectWith(old)}
		watches := []*e2e.Stream{clients[0].WatchHTTP(e2e.Nodes + "?watch=true"), clients[1].WatchHTTP(e2e.Nodes + "?watch=true")}
		if round == 0 {
			wantOutput(t, succeeds(t, b, "admin", "rotate", e2e.DatastoreFlag, datastore, "--data-dir", dir), dir)
			awake.connectWith(string(e2e.Must(os.ReadFile(dir + "/admin.kubeconfig")))).Read(e2e.Nodes)
		} else {
			succeeds(t, b, "admin", "rotate", e2e.DatastoreFlag, datastore)
		}
		for _, c := range clients {
			c.ExpectGet(http.StatusUnauthorized, e2e.Nodes)
		}
		for _, watch := range watches {
			watch.ExpectFailure(http.StatusUnauthorized)
		}
	}
	awake.stopQuietly()

	old := asleep.connectWith(kubeconfigOf(t, b, datastore))
	wake := asleep.pauseUntilLeaseEnds(datastore)
	succeeds(t, b, "admin", "rotate", e2e.DatastoreFlag, datastore, "--data-dir", dir)
	wake()
	if code := e2e.Must(old.Try(http.MethodGet, e2e.Nodes, "")).Code; code != http.StatusServiceUnavailable {
		e2e.Equal(t, "the answer of a server that slept through it", code, http.StatusUnauthorized)
	}
	asleep.connectWith(string(e2e.Must(os.ReadFile(dir+"/admin.kubeconfig")))).AwaitCode(http.StatusOK, e2e.Nodes)
}

func TestInteropAKeyFileIsAddedAndRotatedBesideRunningServers(t *testing.T) {
	t.Parallel()
	b, datastore, shelf := e2e.Build(t), postgres.Needed(t), t.TempDir()
	firstKey, secondKey := e2e.NewEncryptionKey(), e2e.NewEncryptionKey()
	first, both, second := e2e.WriteFile(t, firstKey), e2e.WriteFile(t, secondKey+firstKey), e2e.WriteFile(t, secondKey)
	keyless := launchServer(t, b, e2e.DatastoreFlag, datastore, "--backup-dir", shelf,
		"--backup-interval", "200ms", "--backup-keep", "1000")
	keyless.url()
	createCanary(keyless.connectWith(kubeconfigOf(t, b, datastore)))
	bare := queryValue[[]byte](t, datastore, `SELECT data_key FROM common`)

	older := launchServer(t, b, e2e.DatastoreFlag, datastore, e2e.EncryptionKeyFlag, first)
	older.url()
	wantOutput(t, older.Log.String(), "now wrapped")
	e2e.Equal(t, "the data key is readable", bytes.Contains(queryValue[[]byte](t, datastore, `SELECT data_key FROM common`), bare), false)
	refuses(t, b, "name a copy with --encryption-key-file", "serve", e2e.DatastoreFlag, datastore)
	refuses(t, b, second+" is not the one", "serve", e2e.DatastoreFlag, datastore, e2e.EncryptionKeyFlag, second)
	launchServer(t, b, e2e.DatastoreFlag, datastore, e2e.EncryptionKeyFlag, both).url()
	refuses(t, b, first+" is not the one", "serve", e2e.DatastoreFlag, datastore, e2e.EncryptionKeyFlag, first)
	refuses(t, b, first+" is not the one", "admin", "rotate", e2e.DatastoreFlag, datastore, e2e.EncryptionKeyFlag, first)
	newer := launchServer(t, b, e2e.DatastoreFlag, datastore, e2e.EncryptionKeyFlag, second)

	succeeds(t, b, "admin", "rotate", e2e.DatastoreFlag, datastore, e2e.EncryptionKeyFlag, second)
	kubeconfig := kubeconfigOf(t, b, datastore, e2e.EncryptionKeyFlag, second)
	for i, s := range []servingProcess{keyless, older, newer} {
		s.connectWith(kubeconfig).WantCanary()
		s.connectWith(kubeconfig).Create(e2e.Secrets, e2e.Named(fmt.Sprint("from-", i)))
	}
	e2e.Equal(t, "Secrets", len(keyless.connectWith(kubeconfig).Get(e2e.Secrets).Items), 4)

	// A server that has never seen the newest key takes backups under it, and under no other.
	var newest string
	e2e.Eventually(t, "a scheduled backup needs the newest key", func() bool {
		taken := e2e.Must(filepath.Glob(shelf + "/*.backup"))
		if len(taken) == 0 {
			return false
		}
		newest = taken[len(taken)-1]
		out, _ := b.Command(t, nil, "restore", "--data-dir", t.TempDir(), e2e.EncryptionKeyFlag, first, newest).
			CombinedOutput() // it is to fail
		return strings.Contains(string(out), first+" is not the one")
	})
	succeeds(t, b, "restore", "--data-dir", t.TempDir(), e2e.EncryptionKeyFlag, second, newest)
	keyless.stopQuietly()
	newer.stopQuietly()
}

func TestInteropServersDoNotSilentlyDisagree(t *testing.T) {
	t.Parallel()
	const addresses, ports = "--service-cluster-ip-range", "--service-node-port-range"
	b, datastore := e2e.Build(t), postgres.Needed(t)
	allocated := func(s servingProcess, name string) string {
		s.url()
		service := fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"type":"NodePort","ports":[{"port":80}]}}`, name)
		got := s.connectWith(kubeconfigOf(t, b, datastore)).Expect(http.StatusCreated, http.MethodPost, e2e.Services, service)
		return got.At("spec.clusterIP")[:6] + string(regexp.MustCompile(`"nodePort":(\d\d)`).FindSubmatch(got.Body)[1])
	}
	founder := launchServer(t, b, e2e.DatastoreFlag, datastore, addresses, "10.77.0.0/16", ports, "20000-20999")
	founder.url()
	refuses(t, b, "is [10.43.0.0/16] here, but the cluster has [10.77.0.0/16]", "serve",
		e2e.DatastoreFlag, datastore, addresses, "10.43.0.0/16")
	refuses(t, b, "but the cluster has 20000-20999", "serve", e2e.DatastoreFlag, datastore, ports, "30000-32767")
	joiner := launchServer(t, b, e2e.DatastoreFlag, datastore, "--event-ttl", "2h")
	e2e.Equal(t, "with the URL alone", allocated(joiner, "a"), "10.77.20")
	wantOutput(t, joiner.Log.String(), "setting=event-ttl here=2h0m0s there=1h0m0s")
	founder.stopQuietly()
	joiner.Stop()

	alone := launchServer(t, b, e2e.DatastoreFlag, datastore)
	e2e.Equal(t, "after all have stopped", allocated(alone, "b"), "10.77.20")
	e2e.Equal(t, "a server with no company has logged", strings.Contains(alone.Log.String(), "level="), false)
	wake := alone.pauseUntilLeaseEnds(datastore)
	e2e.Equal(t, "after a change", allocated(launchServer(t, b, e2e.DatastoreFlag, datastore, ports, "21000-21999"), "c"), "10.77.21")
	wake()
	alone.ExpectExit(1, "start this server again")
}

func TestInteropAServerWaitsForItsDatabaseButNotForAWrongURL(t *testing.T) {
	t.Parallel()
	b, database := e2e.Build(t), postgres.Own(t)
	password, _ := e2e.Must(url.Parse(database.URL)).User.Password()
	for saying, wrong := range map[string]string{
		"password authentication failed":  strings.Replace(database.URL, password, password+"x", 1),
		`database "other" does not exist`: strings.Replace(database.URL, "/postgres?", "/other?", 1),
		"no schema in its search_path":    database.URL + "&search_path=absent",
	} {
		e2e.Equal(t, "the password is shown", strings.Contains(refuses(t, b, saying, "serve", e2e.DatastoreFlag, wrong), password), false)
	}
	e2e.Check(t, database.Crash())
	s := launchServer(t, b, e2e.DatastoreFlag, database.URL, "--data-dir", t.TempDir())
	s.Log.Await(t, "waiting for the datastore.*connection refused")
	e2e.Check(t, database.Resume())
	s.url()
	createCanary(s.connectWith(kubeconfigOf(t, b, database.URL)))
	e2e.Equal(t, "lines in the log", strings.Count(s.Log.String(), "level="), 1)
	e2e.Equal(t, "the password is logged", strings.Contains(s.Log.String(), password), false)
}
