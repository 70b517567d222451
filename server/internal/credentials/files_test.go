package credentials

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/coracle/coracle/server/internal/datadir"
)

const someURL = "https://127.0.0.1:6443"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func dirWith(t *testing.T, files map[string]string) *datadir.Dir {
	dir := must(datadir.Lock(t.TempDir()))
	t.Cleanup(func() { check(t, dir.Unlock()) })
	for name, content := range files {
		check(t, os.WriteFile(dir.Path(name), []byte(content), 0o600))
	}
	return dir
}

func filesIn(dir *datadir.Dir) map[string]string {
	files := map[string]string{}
	for _, entry := range must(os.ReadDir(dir.Path(""))) {
		files[entry.Name()] = string(must(dir.Read(entry.Name())))
	}
	return files
}

// usedFiles are those of a server that has served, less the database.
func usedFiles(t *testing.T) map[string]string {
	dir := dirWith(t, nil)
	check(t, must(Load(dir)).SaveKubeconfig(dir, someURL))
	return filesIn(dir)
}

func flipped(content string, fromEnd int) string {
	block, _ := pem.Decode([]byte(content))
	if block == nil {
		return content[:20] + string(content[20]^1) + content[21:]
	}
	block.Bytes[len(block.Bytes)-fromEnd] ^= 1
	return string(pem.EncodeToMemory(block))
}

func TestDamageIsNamedAndLeftAsItIs(t *testing.T) {
	good, other := usedFiles(t), usedFiles(t)
	for _, name := range []string{datadir.CACertificate, datadir.CAKey, datadir.AdminToken} {
		content := good[name]
		damages := map[string]string{
			"missing": "", "empty": "", "zeroed": strings.Repeat("\x00", len(content)),
			"cut short": content[:len(content)/2], "flipped": flipped(content, 80),
		}
		if name != datadir.AdminToken {
			damages["another server's"] = other[name]
		}
		for damage, spoiled := range damages {
			for _, database := range []string{datadir.Database, "not-the-database"} {
				files := maps.Clone(good)
				files[name], files[database] = spoiled, "data"
				if damage == "missing" {
					delete(files, name)
				}
				dir := dirWith(t, files)
				_, loadErr := Load(dir)
				for _, err := range []error{loadErr, Check(dir)} {
					if err == nil || !strings.Contains(err.Error(), dir.Path(name)) || !strings.Contains(err.Error(), "coracle restore") {
						t.Errorf("%s %s beside %s: got %v", name, damage, database, err)
					}
				}
				if !maps.Equal(filesIn(dir), files) {
					t.Errorf("%s %s beside %s: the directory was changed", name, damage, database)
				}
			}
		}
	}
}

func TestNoLossOfFilesCostsAnotherOne(t *testing.T) {
	good := usedFiles(t)
	names := slices.Sorted(maps.Keys(good))
	for lost := range 1 << len(names) {
		left := maps.Clone(good)
		maps.DeleteFunc(left, func(name, _ string) bool { return lost>>slices.Index(names, name)&1 == 1 })
		dir := dirWith(t, left)
		_, err := Load(dir)
		after := filesIn(dir)
		if err == nil {
			maps.DeleteFunc(after, func(name, _ string) bool { return left[name] == "" })
		}
		if !maps.Equal(after, left) {
			t.Errorf("with only %v, Load changed the directory and returned %v", slices.Sorted(maps.Keys(left)), err)
		}
	}
}

func TestAFirstStartThatIsCutOffCarriesOn(t *testing.T) {
	for _, name := range []string{datadir.CAKey, datadir.CACertificate, datadir.AdminToken} {
		dir, draft := dirWith(t, nil), name+".new"
		check(t, os.Mkdir(dir.Path(draft), 0o700)) // stops the start at this file
		if _, err := Load(dir); err == nil {
			t.Fatalf("the start did not stop at %s", name)
		}
		check(t, os.Remove(dir.Path(draft)))
		check(t, os.WriteFile(dir.Path(draft), []byte("-----BEGIN"), 0o600))
		id := must(Load(dir))
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(must(dir.Read(datadir.CACertificate)))
		served := must(must(id.NewIssuer(nil)).Certificate(netip.IPv6Loopback()))
		must(served.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: InternalName}))
	}
}

func TestANewTokenIsTakenAndReachesTheKubeconfig(t *testing.T) {
	const token = `a-new-"token"-of-the-user's`
	files := usedFiles(t)
	files[datadir.AdminToken] = "\ufeff" + token + "\r\n"
	dir := dirWith(t, files)
	id := must(Load(dir))
	check(t, id.SaveKubeconfig(dir, someURL))
	saved := must(dir.Read(datadir.Kubeconfig))
	if string(id.AdminToken()) != token || !bytes.Equal(saved, id.Kubeconfig(someURL)) || AddressIn(dir, "") != someURL {
		t.Errorf("the token was not taken:\n%s", saved)
	}
}

func TestAKubeconfigThatDoesNotLeadHereIsWrittenAgain(t *testing.T) {
	dir := dirWith(t, nil)
	id := must(Load(dir))
	want := string(id.Kubeconfig(someURL))
	for _, saved := range []string{
		"", want[:len(want)-30], strings.Replace(want, "tls-server-name", "#", 1), strings.Replace(want, ":6443", ":64430", 1),
	} {
		check(t, dir.Write(datadir.Kubeconfig, []byte(saved)))
		check(t, id.SaveKubeconfig(dir, someURL))
		if got := string(must(dir.Read(datadir.Kubeconfig))); got != want {
			t.Errorf("this was kept:\n%s", got)
		}
	}
}
