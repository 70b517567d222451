//go:build interop

package storage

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
	"github.com/coracle/coracle/server/e2e"
)

// clusterIdentity is what must stay the same when a cluster moves to another database.
type clusterIdentity struct {
	kubeconfig, certified, token, account, agentDir, objects string
	revision                                                 int64
}

const heldAddress = `{"metadata":{"name":%q},"spec":{"clusterIP":"10.43.0.9","ports":[{"port":80}]}}`

func takeInventory(c *e2e.Cluster) (listed string) {
	for _, path := range []string{e2e.Secrets, e2e.ConfigMaps, e2e.Services, e2e.ServiceAccounts} {
		for _, item := range c.Get(path).Items {
			listed += fmt.Sprintln(item.Metadata.Name, item.Metadata.UID, item.Metadata.Labels, len(item.Data["v"]))
		}
	}
	return listed
}

func populate(b e2e.Binary, s servingProcess, place []string) (k clusterIdentity) {
	t := s.T
	s.url()
	k.kubeconfig = succeeds(t, b, slices.Concat([]string{"admin", "kubeconfig", "--server", s.url()}, place)...)
	k.certified = succeeds(t, b, slices.Concat([]string{"certificate", "create", "--user", "ann"}, place)...)
	c := s.connectWith(k.kubeconfig)
	createCanary(c)
	c.Create(e2e.ServiceAccounts, e2e.Named("robot"))
	c.Create(e2e.Services, fmt.Sprintf(heldAddress, "first"))
	for i := range 3 { // more than one round trip takes
		c.Create(e2e.ConfigMaps, e2e.WithData(fmt.Sprint("large-", i), strings.Repeat("x", 500<<10)))
	}
	k.token, k.account, k.objects = c.User("bob").Config.BearerToken, c.AccountToken("robot", ""), takeInventory(c)
	var env []string
	env, k.agentDir = e2e.AgentSettings(t, s.url())
	b.Agent(t, env, "--token", e2e.CLI{T: t, Kubeconfig: e2e.WriteFile(t, k.kubeconfig)}.JoinToken("")).AwaitConnected().Stop()
	return k
}

func wantSameIdentity(b e2e.Binary, s servingProcess, k *clusterIdentity) {
	t, c := s.T, s.connectWith(k.kubeconfig)
	c.WantCanary()
	e2e.Equal(t, "the objects", takeInventory(c), k.objects)
	e2e.Equal(t, "the users",
		fmt.Sprintln(s.connectWith(k.certified).WhoAmI(), c.WithToken(k.token).WhoAmI(), c.WithToken(k.account).WhoAmI()),
		"ann bob system:serviceaccount:default:robot\n")
	c.Expect(http.StatusUnprocessableEntity, http.MethodPost, e2e.Services, fmt.Sprintf(heldAddress, "second"))
	agent := b.Agent(t, nil, "--server", s.url(), "--data-dir", k.agentDir).AwaitConnected()
	c.AwaitReadiness("board-1", corev1.ConditionTrue)
	agent.Stop()
	e2e.Equal(t, "revisions go on", c.Get(e2e.ConfigMaps).Revision() > k.revision, true)
	k.revision = c.Get(e2e.ConfigMaps).Revision()
}

func TestInteropAClusterMovesToPostgreSQLAndBack(t *testing.T) {
	t.Parallel()
	b := e2e.Build(t)
	for _, route := range []string{
		"inside, inside, inside, inside", "outside, outside, outside, outside", "inside, outside, outside, outside",
		"inside, inside, inside, outside",
	} {
		t.Run("with its key "+route, func(t *testing.T) {
			t.Parallel()
			key, file := e2e.WriteFile(t, e2e.NewEncryptionKey()), filepath.Join(t.TempDir(), "saved")
			places := [][]string{
				{"--data-dir", t.TempDir()}, {e2e.DatastoreFlag, postgres.Needed(t)}, {e2e.DatastoreFlag, postgres.Needed(t)},
				{"--data-dir", t.TempDir()},
			}
			var k clusterIdentity
			for i, where := range strings.Split(route, ", ") {
				place := places[i]
				if where == "outside" {
					place = append(place, e2e.EncryptionKeyFlag, key)
				}
				run := func(command string, args ...string) {
					succeeds(t, b, slices.Concat([]string{command}, place, args)...)
				}
				if i > 0 {
					run("restore", file)
					run("check")
				}
				if i > 0 && where == "outside" && (place[0] == e2e.DatastoreFlag || strings.HasSuffix(route, "outside, outside")) {
					refuses(t, b, "--encryption-key-file", append([]string{"serve"}, places[i]...)...)
				}
				s := launchServer(t, b, place...)
				if i == 0 {
					k = populate(b, s, place)
				}
				wantSameIdentity(b, s, &k)
				run("check")
				if i == 2 {
					s.Stop()
				}
				run("backup", file)
			}
		})
	}
}

func TestInteropABackupOfWrappedKeysNeedsTheKeyFile(t *testing.T) {
	t.Parallel()
	b, datastore, text, file := e2e.Build(t), postgres.Needed(t), e2e.NewEncryptionKey(), filepath.Join(t.TempDir(), "saved")
	key, wrong := e2e.WriteFile(t, text), e2e.WriteFile(t, e2e.NewEncryptionKey())
	s := launchServer(t, b, e2e.DatastoreFlag, datastore, e2e.EncryptionKeyFlag, key)
	s.url()
	kubeconfig := kubeconfigOf(t, b, datastore) // the key is where the server has it
	createCanary(s.connectWith(kubeconfig))
	s.connectWith(kubeconfig).Create(e2e.ConfigMaps, e2e.Named("kept"))
	wantOutput(t, string(e2e.Must(b.Command(t, nil, "backup", e2e.DatastoreFlag, datastore, file).CombinedOutput())),
		"does not hold the encryption key")
	s.stopQuietly()

	// A restore to a directory brings the key back into the data.
	dir, inside, unwrapped := t.TempDir(), filepath.Join(t.TempDir(), "saved"), postgres.Needed(t)
	succeeds(t, b, "restore", "--data-dir", dir, file)
	e2e.Check(t, os.Rename(key, filepath.Join(dir, e2e.EncryptionKeyFile)))
	succeeds(t, b, "backup", "--data-dir", dir, inside)
	succeeds(t, b, "restore", e2e.DatastoreFlag, unwrapped, inside)
	launchServer(t, b, e2e.DatastoreFlag, unwrapped).connectWith(kubeconfig).WantCanary()

	for _, place := range [][]string{{"--data-dir", t.TempDir()}, {e2e.DatastoreFlag, postgres.Needed(t)}} {
		restore := append([]string{"restore"}, place...)
		refuses(t, b, "which this restore needs", append(restore, file)...)
		refuses(t, b, wrong+" is not the one", append(restore, e2e.EncryptionKeyFlag, wrong, file)...)
		succeeds(t, b, append(restore, "--without-secrets", file)...)
		c := launchServer(t, b, place...).connectWith(kubeconfig)
		c.Read(e2e.ConfigMaps + "/kept")
		e2e.Equal(t, "Secrets", len(c.Get(e2e.Secrets).Items), 0)
		createCanary(c)
	}

	refuses(t, b, "name a copy", "backup", e2e.DatastoreFlag, datastore, file)
	refuses(t, b, wrong+" is not the one", "check", e2e.DatastoreFlag, datastore, e2e.EncryptionKeyFlag, wrong)
	wantOutput(t, string(e2e.Must(b.Command(t, nil, "check", e2e.DatastoreFlag, datastore).CombinedOutput())),
		"Warning: the encryption key is not found")
	wantOutput(t, string(e2e.Must(b.Command(t, nil, "backup", e2e.DatastoreFlag, datastore, "--without-encryption-key", file).
		CombinedOutput())), "has new ones")
	succeeds(t, b, "restore", e2e.DatastoreFlag, datastore, "--force", "--without-secrets", file)
	launchServer(t, b, e2e.DatastoreFlag, datastore).connectWith(kubeconfigOf(t, b, datastore)).Read(e2e.ConfigMaps + "/kept")
}

func TestInteropARestoreIsAllOrNothingAndNeverMeetsAServer(t *testing.T) {
	t.Parallel()
	b, datastore, file := e2e.Build(t), postgres.Needed(t), filepath.Join(t.TempDir(), "saved")
	s := launchServer(t, b, e2e.DatastoreFlag, datastore, "--service-cluster-ip-range", "10.77.0.0/16")
	s.url()
	kubeconfig := kubeconfigOf(t, b, datastore)
	c := s.connectWith(kubeconfig)
	createCanary(c)
	c.Create(e2e.ConfigMaps, e2e.WithData("large", strings.Repeat("x", 900<<10)))
	succeeds(t, b, "backup", e2e.DatastoreFlag, datastore, file)
	later := c.Create(e2e.ConfigMaps, e2e.Named("later"))
	refuses(t, b, "stop every server first", "restore", e2e.DatastoreFlag, datastore, "--force", file)

	wake := s.pauseUntilLeaseEnds(datastore)
	refuses(t, b, "add --force", "restore", e2e.DatastoreFlag, datastore, file)
	const everything = `SELECT md5(string_agg(log::text, '' ORDER BY revision)) || (SELECT md5(common::text) FROM common) FROM log`
	before := queryValue[string](t, datastore, everything)
	e2e.Check(t, postgres.Exec(datastore, `ALTER TABLE latest ADD CONSTRAINT mishap CHECK (resource <> 'secrets') NOT VALID`))
	refuses(t, b, "nothing was changed", "restore", e2e.DatastoreFlag, datastore, "--force", file)
	e2e.Equal(t, "the tables", queryValue[string](t, datastore, everything), before)
	e2e.Check(t, postgres.Exec(datastore, `ALTER TABLE latest DROP CONSTRAINT mishap`))
	succeeds(t, b, "restore", e2e.DatastoreFlag, datastore, file, "--force")

	wake()
	_, _ = c.Try(http.MethodPost, e2e.Secrets, e2e.Named("under-the-old-key")) // the server may be gone by now
	s.ExpectExit(1, "as after a restore")
	succeeds(t, b, "check", e2e.DatastoreFlag, datastore)
	c = launchServer(t, b, e2e.DatastoreFlag, datastore).connectWith(kubeconfig)
	c.WantCanary()
	e2e.Equal(t, "Secrets", len(c.Get(e2e.Secrets).Items), 1)
	c.Expect(http.StatusNotFound, http.MethodGet, e2e.ConfigMaps+"/later", "")
	watch := e2e.Must(c.Try(http.MethodGet, e2e.ConfigMaps+"?watch=true&resourceVersion="+later.Version(), ""))
	e2e.Equal(t, "an older watch is gone", bytes.Contains(watch.Body, []byte(`"code":410`)), true)

	other := postgres.Needed(t)
	restoring := e2e.Must(pgx.Connect(t.Context(), other))
	e2e.Must(restoring.Exec(t.Context(), `SELECT pg_advisory_lock(current_schema()::regnamespace::integer, 1)`))
	early := launchServer(t, b, e2e.DatastoreFlag, other)
	early.Log.Await(t, "waiting for the datastore.*a restore is under way")
	early.Stop()
	e2e.Check(t, restoring.Close(t.Context()))
	succeeds(t, b, "restore", e2e.DatastoreFlag, other, file)
	service := launchServer(t, b, e2e.DatastoreFlag, other).connectWith(kubeconfig).
		Expect(http.StatusCreated, http.MethodPost, e2e.Services, e2e.WebService)
	wantOutput(t, service.At("spec.clusterIP"), "10.77.")
}

func TestInteropDamageInADatastoreIsFound(t *testing.T) {
	t.Parallel()
	b := e2e.Build(t)
	for saying, damage := range map[string]string{
		"does not decrypt":      `UPDATE log SET body = body || 'x' WHERE resource = 'secrets'`,
		"credentials cannot be": `UPDATE common SET credentials = credentials || 'x'`,
		"keys are gone":         `DELETE FROM common`,
	} {
		datastore := postgres.Needed(t)
		s := launchServer(t, b, e2e.DatastoreFlag, datastore)
		s.url()
		c := s.connectWith(kubeconfigOf(t, b, datastore))
		createCanary(c)
		for _, route := range []string{"/coracle/check", "/coracle/export"} {
			e2e.Equal(t, route, outcomeOf(c, route), "ok")
		}
		file := filepath.Join(t.TempDir(), "saved")
		succeeds(t, b, "backup", e2e.DatastoreFlag, datastore, file)
		e2e.Check(t, postgres.Exec(datastore, damage))
		refuses(t, b, saying, "check", e2e.DatastoreFlag, datastore)
		refuses(t, b, "coracle restore --datastore", "backup", e2e.DatastoreFlag, datastore, file)
		if saying == "does not decrypt" {
			wantOutput(t, outcomeOf(c, "/coracle/check"), saying)
		} else {
			refuses(t, b, saying, "serve", e2e.DatastoreFlag, datastore)
		}
		s.Stop()
		refuses(t, b, "add --force", "restore", e2e.DatastoreFlag, datastore, file)
		succeeds(t, b, "restore", e2e.DatastoreFlag, datastore, "--force", file)
		succeeds(t, b, "check", e2e.DatastoreFlag, datastore)
	}
}

func outcomeOf(c *e2e.Cluster, route string) string {
	response, err := c.Open(http.MethodGet, route, nil)
	e2e.Check(c.T, err)
	defer response.Body.Close()
	e2e.Must(new(bytes.Buffer).ReadFrom(response.Body))
	return response.Trailer.Get("Coracle-Outcome")
}
