//go:build interop

package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/scripts/postgres"
)

// keepsakes are what a cluster is known by, wherever it has moved.
type keepsakes struct {
	kubeconfig, certified, token, account, agentDir, objects string
	revision                                                 int64
}

const heldAddress = `{"metadata":{"name":%q},"spec":{"clusterIP":"10.43.0.9","ports":[{"port":80}]}}`

func (c *cluster) inventory() (listed string) {
	for _, path := range []string{secrets, configMaps, services, accounts} {
		for _, item := range c.get(path).Items {
			listed += fmt.Sprintln(item.Metadata.Name, item.Metadata.UID, item.Metadata.Labels, len(item.Data["v"]))
		}
	}
	return listed
}

func (b binary) furnish(s served, place []string) (k keepsakes) {
	t := s.t
	s.url()
	k.kubeconfig = b.succeeds(t, slices.Concat([]string{"admin", "kubeconfig", "--server", s.url()}, place)...)
	k.certified = b.succeeds(t, slices.Concat([]string{"certificate", "create", "--user", "ann"}, place)...)
	c := s.with(k.kubeconfig)
	c.createCanary()
	c.create(accounts, named("robot"))
	c.create(services, fmt.Sprintf(heldAddress, "first"))
	for i := range 3 { // more than one round trip takes
		c.create(configMaps, withData(fmt.Sprint("large-", i), strings.Repeat("x", 500<<10)))
	}
	k.token, k.account, k.objects = c.user("bob").config.BearerToken, c.accountToken("robot", ""), c.inventory()
	var env []string
	env, k.agentDir = agentSettings(t, s.url())
	b.agent(t, env, "--token", operator{t, writeFile(t, k.kubeconfig)}.joinToken("")).connects().stop()
	return k
}

func (b binary) wantKeepsakes(s served, k *keepsakes) {
	t, c := s.t, s.with(k.kubeconfig)
	c.wantCanary()
	equal(t, "the objects", c.inventory(), k.objects)
	equal(t, "the users", fmt.Sprintln(s.with(k.certified).whoami(), c.withToken(k.token).whoami(), c.withToken(k.account).whoami()),
		"ann bob system:serviceaccount:default:robot\n")
	c.expect(http.StatusUnprocessableEntity, http.MethodPost, services, fmt.Sprintf(heldAddress, "second"))
	agent := b.agent(t, nil, "--server", s.url(), "--data-dir", k.agentDir).connects()
	c.awaitReadiness("board-1", corev1.ConditionTrue)
	agent.stop()
	equal(t, "revisions go on", c.get(configMaps).revision() > k.revision, true)
	k.revision = c.get(configMaps).revision()
}

func TestInteropAClusterMovesToPostgreSQLAndBack(t *testing.T) {
	t.Parallel()
	b := build(t)
	for _, route := range []string{"inside, inside, inside, inside", "outside, outside, outside, outside", "inside, outside, outside, outside", "inside, inside, inside, outside"} {
		t.Run("with its key "+route, func(t *testing.T) {
			t.Parallel()
			key, file := writeFile(t, newKeyText()), filepath.Join(t.TempDir(), "saved")
			places := [][]string{{"--data-dir", t.TempDir()}, {datastoreFlag, postgres.Needed(t)}, {datastoreFlag, postgres.Needed(t)}, {"--data-dir", t.TempDir()}}
			var k keepsakes
			for i, where := range strings.Split(route, ", ") {
				place := places[i]
				if where == "outside" {
					place = append(place, keyFlag, key)
				}
				run := func(command string, args ...string) {
					b.succeeds(t, slices.Concat([]string{command}, place, args)...)
				}
				if i > 0 {
					run("restore", file)
					run("check")
				}
				if i > 0 && where == "outside" && (place[0] == datastoreFlag || strings.HasSuffix(route, "outside, outside")) {
					b.refuses(t, "--encryption-key-file", append([]string{"serve"}, places[i]...)...)
				}
				s := b.launch(t, place...)
				if i == 0 {
					k = b.furnish(s, place)
				}
				b.wantKeepsakes(s, &k)
				run("check")
				if i == 2 {
					s.stop()
				}
				run("backup", file)
			}
		})
	}
}

func TestInteropABackupOfWrappedKeysNeedsTheKeyFile(t *testing.T) {
	t.Parallel()
	b, datastore, text, file := build(t), postgres.Needed(t), newKeyText(), filepath.Join(t.TempDir(), "saved")
	key, wrong := writeFile(t, text), writeFile(t, newKeyText())
	s := b.launch(t, datastoreFlag, datastore, keyFlag, key)
	s.url()
	kubeconfig := b.kubeconfigOf(t, datastore) // the key is where the server has it
	s.with(kubeconfig).createCanary()
	s.with(kubeconfig).create(configMaps, named("kept"))
	wantSaid(t, string(must(b.command(t, nil, "backup", datastoreFlag, datastore, file).CombinedOutput())), "does not hold the encryption key")
	s.stopQuietly()

	// By way of a directory, the key comes back inside.
	dir, inside, unwrapped := t.TempDir(), filepath.Join(t.TempDir(), "saved"), postgres.Needed(t)
	b.succeeds(t, "restore", "--data-dir", dir, file)
	check(t, os.Rename(key, filepath.Join(dir, keyName)))
	b.succeeds(t, "backup", "--data-dir", dir, inside)
	b.succeeds(t, "restore", datastoreFlag, unwrapped, inside)
	b.launch(t, datastoreFlag, unwrapped).with(kubeconfig).wantCanary()

	for _, place := range [][]string{{"--data-dir", t.TempDir()}, {datastoreFlag, postgres.Needed(t)}} {
		restore := append([]string{"restore"}, place...)
		b.refuses(t, "which this restore needs", append(restore, file)...)
		b.refuses(t, wrong+" is not the one", append(restore, keyFlag, wrong, file)...)
		b.succeeds(t, append(restore, "--without-secrets", file)...)
		c := b.launch(t, place...).with(kubeconfig)
		c.read(configMaps + "/kept")
		equal(t, "Secrets", len(c.get(secrets).Items), 0)
		c.createCanary()
	}

	b.refuses(t, "name a copy", "backup", datastoreFlag, datastore, file)
	b.refuses(t, wrong+" is not the one", "check", datastoreFlag, datastore, keyFlag, wrong)
	wantSaid(t, string(must(b.command(t, nil, "check", datastoreFlag, datastore).CombinedOutput())), "Warning: the encryption key is not found")
	wantSaid(t, string(must(b.command(t, nil, "backup", datastoreFlag, datastore, "--without-encryption-key", file).CombinedOutput())), "has new ones")
	b.succeeds(t, "restore", datastoreFlag, datastore, "--force", "--without-secrets", file)
	b.launch(t, datastoreFlag, datastore).with(b.kubeconfigOf(t, datastore)).read(configMaps + "/kept")
}

func TestInteropARestoreIsAllOrNothingAndNeverMeetsAServer(t *testing.T) {
	t.Parallel()
	b, datastore, file := build(t), postgres.Needed(t), filepath.Join(t.TempDir(), "saved")
	s := b.launch(t, datastoreFlag, datastore, "--service-cluster-ip-range", "10.77.0.0/16")
	s.url()
	kubeconfig := b.kubeconfigOf(t, datastore)
	c := s.with(kubeconfig)
	c.createCanary()
	c.create(configMaps, withData("large", strings.Repeat("x", 900<<10)))
	b.succeeds(t, "backup", datastoreFlag, datastore, file)
	later := c.create(configMaps, named("later"))
	b.refuses(t, "stop every server first", "restore", datastoreFlag, datastore, "--force", file)

	wake := s.sleepUntilForgotten(datastore)
	b.refuses(t, "add --force", "restore", datastoreFlag, datastore, file)
	const everything = `SELECT md5(string_agg(log::text, '' ORDER BY revision)) || (SELECT md5(common::text) FROM common) FROM log`
	before := queried[string](t, datastore, everything)
	check(t, postgres.Exec(datastore, `ALTER TABLE latest ADD CONSTRAINT mishap CHECK (resource <> 'secrets') NOT VALID`))
	b.refuses(t, "nothing was changed", "restore", datastoreFlag, datastore, "--force", file)
	equal(t, "the tables", queried[string](t, datastore, everything), before)
	check(t, postgres.Exec(datastore, `ALTER TABLE latest DROP CONSTRAINT mishap`))
	b.succeeds(t, "restore", datastoreFlag, datastore, file, "--force")

	wake()
	_, _ = c.try(http.MethodPost, secrets, named("under-the-old-key")) // the server may be gone by now
	s.ends(1, "as after a restore")
	b.succeeds(t, "check", datastoreFlag, datastore)
	c = b.launch(t, datastoreFlag, datastore).with(kubeconfig)
	c.wantCanary()
	equal(t, "Secrets", len(c.get(secrets).Items), 1)
	c.expect(http.StatusNotFound, http.MethodGet, configMaps+"/later", "")
	watch := must(c.try(http.MethodGet, configMaps+"?watch=true&resourceVersion="+later.version(), ""))
	equal(t, "an older watch is gone", bytes.Contains(watch.body, []byte(`"code":410`)), true)

	other := postgres.Needed(t)
	restoring := must(pgx.Connect(t.Context(), other))
	must(restoring.Exec(t.Context(), `SELECT pg_advisory_lock(current_schema()::regnamespace::integer, 1)`))
	early := b.launch(t, datastoreFlag, other)
	early.log.await(t, "waiting for the datastore.*a restore is under way")
	early.stop()
	check(t, restoring.Close(t.Context()))
	b.succeeds(t, "restore", datastoreFlag, other, file)
	service := b.launch(t, datastoreFlag, other).with(kubeconfig).expect(http.StatusCreated, http.MethodPost, services, webService)
	wantSaid(t, service.at("spec.clusterIP"), "10.77.")
}

func TestInteropDamageInADatastoreIsFound(t *testing.T) {
	t.Parallel()
	b := build(t)
	for saying, damage := range map[string]string{
		"does not decrypt":      `UPDATE log SET body = body || 'x' WHERE resource = 'secrets'`,
		"credentials cannot be": `UPDATE common SET credentials = credentials || 'x'`,
		"keys are gone":         `DELETE FROM common`,
	} {
		datastore := postgres.Needed(t)
		s := b.launch(t, datastoreFlag, datastore)
		s.url()
		c := s.with(b.kubeconfigOf(t, datastore))
		c.createCanary()
		for _, route := range []string{"/coracle/check", "/coracle/export"} {
			equal(t, route, c.outcomeOf(route), "ok")
		}
		file := filepath.Join(t.TempDir(), "saved")
		b.succeeds(t, "backup", datastoreFlag, datastore, file)
		check(t, postgres.Exec(datastore, damage))
		b.refuses(t, saying, "check", datastoreFlag, datastore)
		b.refuses(t, "coracle restore --datastore", "backup", datastoreFlag, datastore, file)
		if saying == "does not decrypt" {
			wantSaid(t, c.outcomeOf("/coracle/check"), saying)
		} else {
			b.refuses(t, saying, "serve", datastoreFlag, datastore)
		}
		s.stop()
		b.refuses(t, "add --force", "restore", datastoreFlag, datastore, file)
		b.succeeds(t, "restore", datastoreFlag, datastore, "--force", file)
		b.succeeds(t, "check", datastoreFlag, datastore)
	}
}

func (c *cluster) outcomeOf(route string) string {
	response, err := c.open(http.MethodGet, route, nil)
	check(c.t, err)
	defer response.Body.Close()
	must(new(bytes.Buffer).ReadFrom(response.Body))
	return response.Trailer.Get("Coracle-Outcome")
}
