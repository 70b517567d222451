//go:build interop

package binary

import (
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

// buildRelease builds a binary as `make dist` does.
func buildRelease(t *testing.T, target string) string {
	dir := t.TempDir()
	outputOf(t, e2e.RepoRoot, nil, "scripts/dist/build", dir, target)
	return filepath.Join(dir, "coracle-linux-"+target)
}

// emulated returns a script that becomes the emulator, so that signals reach it.
func emulated(t *testing.T, emulator, processor, path string) e2e.Binary {
	found, err := exec.LookPath(emulator)
	if err != nil {
		t.Fatalf("%v: run scripts/install-packages", err)
	}
	script := filepath.Join(t.TempDir(), "coracle")
	// A fork while the script is open for writing would keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	e2e.Check(t, os.WriteFile(script, fmt.Appendf(nil, "#!/bin/sh\nexec '%s' -cpu %s '%s' \"$@\"\n", found, processor, path), 0o700))
	return e2e.Binary(script)
}

func TestInteropOnARM(t *testing.T) {
	for _, board := range []struct{ target, emulator, processor, platform string }{
		{"arm64", "qemu-aarch64-static", "cortex-a53", "linux/arm64"},
		{"armv7", "qemu-arm-static", "cortex-a7", "linux/arm"},
	} {
		t.Run(board.target, func(t *testing.T) {
			b := emulated(t, board.emulator, board.processor, buildRelease(t, board.target))
			t.Parallel()
			dir := t.TempDir()
			p := b.Serve(t, nil, "--data-dir", dir)
			p.ExpectFields("/version", "platform", board.platform)
			useEveryVerb(p.Cluster, "first")
			terminate(p)

			// The next writes cross from 32 bits to 33.
			const edge = 1 << 32
			moveRevisionsTo(t, dir, edge-10)
			p = b.Serve(t, nil, "--data-dir", dir)
			e2e.Equal(t, "revisions are short of the edge", p.Get(e2e.Nodes).Revision() < edge, true)
			useEveryVerb(p.Cluster, "second")
			last := p.Create(e2e.Nodes, e2e.Named("last"))
			e2e.Equal(t, "revisions are past the edge", last.Revision() > edge, true)

			e2e.Check(t, p.Command.Process.Kill())
			_ = p.Command.Wait() // reports the kill
			p = b.Serve(t, nil, "--data-dir", dir)
			e2e.Equal(t, "version after a kill", p.Get(e2e.Nodes+"/last").Version(), last.Version())

			backup := filepath.Join(t.TempDir(), "backup")
			outputOf(t, dir, nil, string(b), "backup", "--data-dir", dir, backup)
			lost := p.Create(e2e.Nodes, e2e.Named("lost"))
			terminate(p)
			outputOf(t, dir, nil, string(b), "restore", "--data-dir", dir, "--force", backup)
			outputOf(t, dir, nil, string(b), "check", "--data-dir", dir)
			p = b.Serve(t, nil, "--data-dir", dir, "--in-memory", "configmaps")
			e2e.Equal(t, "restored object", p.Get(e2e.Nodes+"/last").Metadata.UID, last.Metadata.UID)
			e2e.Equal(t, "revisions have jumped", p.Create(e2e.Nodes, e2e.Named("lost")).Revision() > lost.Revision(), true)
			p.WatchSocket(e2e.Nodes + "?watch=true&resourceVersion=" + lost.Version()).ExpectFailure(http.StatusGone)
			useEveryVerb(p.Cluster, "third")
			terminate(p)
		})
	}
}

func terminate(p e2e.Process) {
	e2e.Check(p.T, p.Command.Process.Signal(syscall.SIGTERM))
	e2e.Check(p.T, p.Command.Wait())
}

// moveRevisionsTo simulates years of writes. A checksum covers the revision, so it clears them, and the server adds new ones.
func moveRevisionsTo(t *testing.T, dir string, head int64) {
	db := e2e.Must(sql.Open("sqlite", filepath.Join(dir, "coracle.db")))
	defer db.Close()
	var shift int64
	e2e.Check(t, db.QueryRowContext(t.Context(), `SELECT ? - max(revision) FROM log`, head).Scan(&shift))
	e2e.Must(db.ExecContext(t.Context(), fmt.Sprintf(`
		UPDATE log SET revision = revision + %d, previous = iif(previous = 0, 0, previous + %[1]d), checksum = 0;
		UPDATE latest SET revision = revision + %[1]d, checksum = 0;
		UPDATE state SET watermark = watermark + %[1]d;
		UPDATE sqlite_sequence SET seq = seq + %[1]d`, shift)))
}

// useEveryVerb works on objects of its own, whose names start with name.
func useEveryVerb(c *e2e.Cluster, name string) {
	t, path := c.T, e2e.ConfigMaps+"/"+name
	before := c.Get(e2e.ConfigMaps).Version()
	watch := e2e.ConfigMaps + "?watch=true&fieldSelector=metadata.name%3D" + name + "&resourceVersion=" + before
	streams := []*e2e.Stream{c.WatchSocket(watch), c.OverHTTP2().WatchHTTP(watch)}

	const writers, each = 4, 5
	var writing sync.WaitGroup
	for writer := range writers {
		writing.Go(func() {
			for i := range each {
				body := fmt.Sprintf(`{"metadata":{"name":"%s-%d-%d","labels":{"round":%[1]q}}}`, name, writer, i)
				if got, err := c.Try(http.MethodPost, e2e.ConfigMaps, body); err != nil || got.Code != http.StatusCreated {
					t.Errorf("a create got %d %s, %v", got.Code, got.Body, err)
				}
			}
		})
	}
	writing.Wait()
	round := e2e.ConfigMaps + "?labelSelector=round%3D" + name
	page := c.Get(round + "&limit=15")
	e2e.Equal(t, "items in two pages", len(page.Items)+len(c.Get(round+"&continue="+page.Metadata.Continue).Items), writers*each)
	e2e.Equal(t, "items in the past", len(c.Get(round+"&resourceVersionMatch=Exact&resourceVersion="+before).Items), 0)

	large := strings.Repeat("x", 100<<10)
	changes := []e2e.Object{
		c.Create(e2e.ConfigMaps, e2e.WithData(name, large)),
		c.Patch(path, `{"data":{"v":"merged"}}`),
		c.Expect(http.StatusOK, http.MethodPatch, path, `[{"op":"add","path":"/data/w","value":"1"}]`,
			"Content-Type: application/json-patch+json").Object(),
		c.Expect(http.StatusOK, http.MethodPatch, path+"?fieldManager=test",
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+"}, data: {a: b}}", e2e.ApplyPatch).Object(),
	}
	e2e.Equal(t, "data", fmt.Sprint(c.Get(path).Data), "map[a:b v:merged w:1]")
	const versioned = `{"metadata":{"name":%q,"resourceVersion":%q}}`
	c.Expect(http.StatusConflict, http.MethodPut, path, fmt.Sprintf(versioned, name, changes[0].Version()))
	changes = append(changes, c.Expect(http.StatusOK, http.MethodPut, path, fmt.Sprintf(versioned, name, changes[3].Version())).Object())
	c.Delete(path)
	for _, s := range append(streams, c.WatchSocket(watch)) {
		e2e.Equal(t, "a large value", s.Expect("ADDED", name).Data["v"] == large, true)
		for _, change := range changes[1:] {
			e2e.Equal(t, "version of an event", s.Expect("MODIFIED", name).Version(), change.Version())
		}
		s.Expect("DELETED", name)
		s.Close()
	}

	c.Create(e2e.Deployments, e2e.Workload(name, "app:1"))
	c.Expect(http.StatusOK, http.MethodPatch, e2e.Deployments+"/"+name,
		`{"spec":{"template":{"spec":{"containers":[{"name":"app","resources":{"limits":{"memory":"8589934592"}}}]}}}}`,
		"Content-Type: application/strategic-merge-patch+json")
	c.ExpectFields(e2e.Deployments+"/"+name, "spec.template.spec.containers[0].image", "app:1",
		"spec.template.spec.containers[0].resources.limits.memory", "8589934592")
	service := c.Expect(http.StatusCreated, http.MethodPost, e2e.Services,
		fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"selector":{"app":"web"},"ports":[{"port":80}]}}`, name))
	e2e.Equal(t, "the Service has an address", strings.HasPrefix(service.At("spec.clusterIP"), "10.43."), true)
	c.AwaitCode(http.StatusOK, "/api/v1/namespaces/default/endpoints/"+name)
}

// It installs for arm64 with the flags of a release, so that no dependency is compiled again.
func TestInteropGoInstall(t *testing.T) {
	const version = "v1.2.3"
	proxy, home := t.TempDir(), t.TempDir()
	versions := filepath.Join(proxy, modulePath, "@v")
	e2e.Check(t, os.MkdirAll(versions, 0o700))
	for name, content := range map[string][]byte{
		"list":            []byte(version + "\n"),
		version + ".info": []byte(`{"Version":"` + version + `"}`),
		version + ".mod":  e2e.Must(os.ReadFile(e2e.RepoRoot + "/go.mod")),
		version + ".zip":  moduleZip(t, version),
	} {
		e2e.Check(t, os.WriteFile(filepath.Join(versions, name), content, 0o600))
	}
	// This machine's module cache, once it is complete, is the proxy for the dependencies.
	outputOf(t, e2e.RepoRoot, nil, "go", "mod", "download")
	downloads := filepath.Join(outputOf(t, e2e.RepoRoot, nil, "go", "env", "GOMODCACHE"), "cache", "download")
	outputOf(t, home, []string{
		"GOPROXY=file://" + proxy + ",file://" + downloads, "GOSUMDB=off", "GOPRIVATE=", "GONOPROXY=none",
		"GOFLAGS=-modcacherw -gcflags=all=-dwarf=false",
		"GOPATH=" + home, "GOMODCACHE=" + home + "/modules", "GOBIN=", "GOOS=linux", "GOARCH=arm64", "CGO_ENABLED=0",
	}, "go", "install", "-ldflags=-s -w", "-trimpath", modulePath+"@"+version)

	installed := append(e2e.Must(filepath.Glob(home+"/bin/*/coracle")), home+"/bin/coracle")[0] // the second on an arm64 host
	b := emulated(t, "qemu-aarch64-static", "cortex-a53", installed)
	e2e.Equal(t, "version", strings.Fields(string(e2e.Must(b.Command(t, nil, "version").Output())))[1], version)
	p := b.Serve(t, nil, "--data-dir", t.TempDir())
	p.ExpectFields("/version", "gitVersion", "v1.34.0+coracle."+version)
	p.Read("/openapi/v3/api/v1")
}
