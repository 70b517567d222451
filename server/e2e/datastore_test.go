//go:build interop

package e2e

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
)

// served is one run of `coracle serve`, whose log is for the test to judge.
type served struct{ *agentRun }

func (b binary) launch(t *testing.T, args ...string) served {
	return served{runAgent(t, b.command(t, nil, append([]string{"serve"}, args...)...))}
}

func (s served) url() string {
	s.t.Helper()
	const greeting = `serving at (\S+)\. `
	eventually(s.t, "the server serves", func() bool { return s.hasEnded() || strings.Contains(s.log.String(), "kubectl get") })
	wantSaid(s.t, s.log.String(), "kubectl get")
	return regexp.MustCompile(greeting).FindStringSubmatch(s.log.String())[1]
}

// with returns a client that has a kubeconfig which may have been made for another server.
func (s served) with(kubeconfig string) *cluster {
	s.t.Helper()
	return connect(s.t, regexp.MustCompile(`server: \S+`).ReplaceAll([]byte(kubeconfig), []byte("server: "+s.url())))
}

func (s served) stopQuietly() {
	s.t.Helper()
	s.stop()
	equal(s.t, "the server has logged", strings.Contains(s.log.String(), "level="), false)
}

// sleepUntilForgotten stops the only server of a datastore for longer than its lease lasts.
func (s served) sleepUntilForgotten(datastore string) (wake func()) {
	const locks = `SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND classid = current_schema()::regnamespace`
	check(s.t, s.command.Process.Signal(syscall.SIGSTOP))
	eventually(s.t, "the lease has ended", func() bool { return queried[int](s.t, datastore, locks) == 0 })
	return func() { check(s.t, s.command.Process.Signal(syscall.SIGCONT)) }
}

func queried[T any](t *testing.T, datastore, query string) (value T) {
	t.Helper()
	conn := must(pgx.Connect(t.Context(), datastore))
	defer conn.Close(t.Context())
	check(t, conn.QueryRow(t.Context(), query).Scan(&value))
	return value
}

func (b binary) kubeconfigOf(t *testing.T, datastore string, more ...string) string {
	t.Helper()
	return b.succeeds(t, append([]string{"admin", "kubeconfig", datastoreFlag, datastore}, more...)...)
}

func TestInteropServersThatStartTogetherShareOneSetOfKeys(t *testing.T) {
	t.Parallel()
	b, datastore, dir := build(t), postgres.Needed(t), filepath.Join(t.TempDir(), "new")
	b.refuses(t, "holds no Coracle cluster", "admin", "kubeconfig", datastoreFlag, datastore)
	servers := []served{
		b.launch(t, datastoreFlag, datastore, "--data-dir", dir),
		b.launch(t, "--config", writeFile(t, "datastore: "+strings.Replace(datastore, "postgres://", "postgresql://", 1))),
		{runAgent(t, b.command(t, []string{"CORACLE_DATASTORE=" + datastore}, "serve"))},
	}
	servers[0].url()
	kubeconfig := string(must(os.ReadFile(dir + "/admin.kubeconfig")))
	equal(t, "the printed kubeconfig", b.kubeconfigOf(t, datastore, "--data-dir", dir), kubeconfig)
	first := servers[0].with(kubeconfig)
	first.createCanary()
	first.create(accounts, named("robot"))
	account, certified := first.accountToken("robot", ""), b.succeeds(t, "certificate", "create", datastoreFlag, datastore, "--user", "ann")
	for _, s := range servers {
		s.with(kubeconfig).wantCanary()
		equal(t, "the account", s.with(kubeconfig).withToken(account).whoami(), "system:serviceaccount:default:robot")
		equal(t, "the certificate's user", s.with(certified).whoami(), "ann")
	}
	wantSaid(t, servers[1].log.String(), "coracle admin kubeconfig --datastore URL --server "+servers[1].url())
	stored := queried[[]byte](t, datastore, `SELECT string_agg(body, '') || (SELECT credentials FROM common) FROM log`)
	equal(t, "plain text", holdsCanary(map[string]string{"": string(stored)}) || bytes.Contains(stored, []byte("ca.key")), false)
	for _, s := range servers {
		s.stopQuietly()
	}
	equal(t, "files", len(filesUnder(t, dir)), 2)
	b.refuses(t, "add --datastore", "serve", "--data-dir", dir)
	b.refuses(t, "add --datastore", "backup", "--data-dir", dir, "file")
}

func TestInteropEveryServerRefusesARotatedTokenAtOnce(t *testing.T) {
	t.Parallel()
	b, datastore, dir := build(t), postgres.Needed(t), t.TempDir()
	awake, asleep := b.launch(t, datastoreFlag, datastore, "--data-dir", dir), b.launch(t, datastoreFlag, datastore)
	awake.url()
	for round := range 3 {
		old := b.kubeconfigOf(t, datastore)
		clients := []*cluster{asleep.with(old), awake.with(old)}
		watches := []*stream{clients[0].watchHTTP(nodes + "?watch=true"), clients[1].watchHTTP(nodes + "?watch=true")}
		if round == 0 {
			wantSaid(t, b.succeeds(t, "admin", "rotate", datastoreFlag, datastore, "--data-dir", dir), dir)
			awake.with(string(must(os.ReadFile(dir + "/admin.kubeconfig")))).read(nodes)
		} else {
			b.succeeds(t, "admin", "rotate", datastoreFlag, datastore)
		}
		for _, c := range clients {
			c.isRefused(http.StatusUnauthorized, nodes)
		}
		for _, watch := range watches {
			watch.expectFailure(http.StatusUnauthorized)
		}
	}
	awake.stopQuietly()

	old := asleep.with(b.kubeconfigOf(t, datastore))
	wake := asleep.sleepUntilForgotten(datastore)
	b.succeeds(t, "admin", "rotate", datastoreFlag, datastore, "--data-dir", dir)
	wake()
	if code := must(old.try(http.MethodGet, nodes, "")).code; code != http.StatusServiceUnavailable {
		equal(t, "the answer of a server that slept through it", code, http.StatusUnauthorized)
	}
	asleep.with(string(must(os.ReadFile(dir+"/admin.kubeconfig")))).awaitCode(http.StatusOK, nodes)
}

func TestInteropAKeyFileIsAddedAndRotatedBesideRunningServers(t *testing.T) {
	t.Parallel()
	b, datastore, shelf := build(t), postgres.Needed(t), t.TempDir()
	firstKey, secondKey := newKeyText(), newKeyText()
	first, both, second := writeFile(t, firstKey), writeFile(t, secondKey+firstKey), writeFile(t, secondKey)
	keyless := b.launch(t, datastoreFlag, datastore, "--backup-dir", shelf, "--backup-interval", "200ms", "--backup-keep", "1000")
	keyless.url()
	keyless.with(b.kubeconfigOf(t, datastore)).createCanary()
	bare := queried[[]byte](t, datastore, `SELECT data_key FROM common`)

	older := b.launch(t, datastoreFlag, datastore, keyFlag, first)
	older.url()
	wantSaid(t, older.log.String(), "now wrapped")
	equal(t, "the data key is readable", bytes.Contains(queried[[]byte](t, datastore, `SELECT data_key FROM common`), bare), false)
	b.refuses(t, "name a copy with --encryption-key-file", "serve", datastoreFlag, datastore)
	b.refuses(t, second+" is not the one", "serve", datastoreFlag, datastore, keyFlag, second)
	b.launch(t, datastoreFlag, datastore, keyFlag, both).url()
	b.refuses(t, first+" is not the one", "serve", datastoreFlag, datastore, keyFlag, first)
	b.refuses(t, first+" is not the one", "admin", "rotate", datastoreFlag, datastore, keyFlag, first)
	newer := b.launch(t, datastoreFlag, datastore, keyFlag, second)

	b.succeeds(t, "admin", "rotate", datastoreFlag, datastore, keyFlag, second)
	kubeconfig := b.kubeconfigOf(t, datastore, keyFlag, second)
	for i, s := range []served{keyless, older, newer} {
		s.with(kubeconfig).wantCanary()
		s.with(kubeconfig).create(secrets, named(fmt.Sprint("from-", i)))
	}
	equal(t, "Secrets", len(keyless.with(kubeconfig).get(secrets).Items), 4)

	// A server that has never seen the newest key takes backups under it, and under no other.
	var newest string
	eventually(t, "a scheduled backup needs the newest key", func() bool {
		taken := must(filepath.Glob(shelf + "/*.backup"))
		if len(taken) == 0 {
			return false
		}
		newest = taken[len(taken)-1]
		out, _ := b.command(t, nil, "restore", "--data-dir", t.TempDir(), keyFlag, first, newest).CombinedOutput() // it is to fail
		return strings.Contains(string(out), first+" is not the one")
	})
	b.succeeds(t, "restore", "--data-dir", t.TempDir(), keyFlag, second, newest)
	keyless.stopQuietly()
	newer.stopQuietly()
}

func TestInteropServersDoNotSilentlyDisagree(t *testing.T) {
	t.Parallel()
	const addresses, ports = "--service-cluster-ip-range", "--service-node-port-range"
	b, datastore := build(t), postgres.Needed(t)
	allocated := func(s served, name string) string {
		s.url()
		service := fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"type":"NodePort","ports":[{"port":80}]}}`, name)
		got := s.with(b.kubeconfigOf(t, datastore)).expect(http.StatusCreated, http.MethodPost, services, service)
		return got.at("spec.clusterIP")[:6] + string(regexp.MustCompile(`"nodePort":(\d\d)`).FindSubmatch(got.body)[1])
	}
	founder := b.launch(t, datastoreFlag, datastore, addresses, "10.77.0.0/16", ports, "20000-20999")
	founder.url()
	b.refuses(t, "is [10.43.0.0/16] here, but the cluster has [10.77.0.0/16]", "serve", datastoreFlag, datastore, addresses, "10.43.0.0/16")
	b.refuses(t, "but the cluster has 20000-20999", "serve", datastoreFlag, datastore, ports, "30000-32767")
	joiner := b.launch(t, datastoreFlag, datastore, "--event-ttl", "2h")
	equal(t, "with the URL alone", allocated(joiner, "a"), "10.77.20")
	wantSaid(t, joiner.log.String(), "setting=event-ttl here=2h0m0s there=1h0m0s")
	founder.stopQuietly()
	joiner.stop()

	alone := b.launch(t, datastoreFlag, datastore)
	equal(t, "after all have stopped", allocated(alone, "b"), "10.77.20")
	equal(t, "a server with no company has logged", strings.Contains(alone.log.String(), "level="), false)
	wake := alone.sleepUntilForgotten(datastore)
	equal(t, "after a change", allocated(b.launch(t, datastoreFlag, datastore, ports, "21000-21999"), "c"), "10.77.21")
	wake()
	alone.ends(1, "start this server again")
}

func TestInteropAServerWaitsForItsDatabaseButNotForAWrongURL(t *testing.T) {
	t.Parallel()
	b, database := build(t), postgres.Own(t)
	password, _ := must(url.Parse(database.URL)).User.Password()
	for saying, wrong := range map[string]string{
		"password authentication failed":  strings.Replace(database.URL, password, password+"x", 1),
		`database "other" does not exist`: strings.Replace(database.URL, "/postgres?", "/other?", 1),
		"no schema in its search_path":    database.URL + "&search_path=absent",
	} {
		equal(t, "the password is shown", strings.Contains(b.refuses(t, saying, "serve", datastoreFlag, wrong), password), false)
	}
	check(t, database.Crash())
	s := b.launch(t, datastoreFlag, database.URL, "--data-dir", t.TempDir())
	s.log.await(t, "waiting for the datastore.*connection refused")
	check(t, database.Resume())
	s.url()
	s.with(b.kubeconfigOf(t, database.URL)).createCanary()
	equal(t, "lines in the log", strings.Count(s.log.String(), "level="), 1)
	equal(t, "the password is logged", strings.Contains(s.log.String(), password), false)
}
