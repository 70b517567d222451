//go:build interop

package e2e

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
)

// released builds a binary as `make dist` does.
func released(t *testing.T, target string) string {
	dir := t.TempDir()
	outputOf(t, checkout, nil, "scripts/dist/build", dir, target)
	return filepath.Join(dir, "coracle-linux-"+target)
}

// emulated returns a script that becomes the emulator, so that signals reach it.
func emulated(t *testing.T, emulator, processor, path string) binary {
	found, err := exec.LookPath(emulator)
	if err != nil {
		t.Fatalf("%v: run scripts/install-packages", err)
	}
	script := filepath.Join(t.TempDir(), "coracle")
	// A fork while the script is open for writing would keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	check(t, os.WriteFile(script, fmt.Appendf(nil, "#!/bin/sh\nexec '%s' -cpu %s '%s' \"$@\"\n", found, processor, path), 0o700))
	return binary(script)
}

func TestInteropOnARM(t *testing.T) {
	for _, board := range []struct{ target, emulator, processor, platform string }{
		{"arm64", "qemu-aarch64-static", "cortex-a53", "linux/arm64"},
		{"armv7", "qemu-arm-static", "cortex-a7", "linux/arm"},
	} {
		t.Run(board.target, func(t *testing.T) {
			b := emulated(t, board.emulator, board.processor, released(t, board.target))
			t.Parallel()
			dir := t.TempDir()
			p := b.serve(t, nil, "--data-dir", dir)
			p.has("/version", "platform", board.platform)
			p.useEveryVerb("first")
			p.terminate()

			// The next writes cross from 32 bits to 33.
			const edge = 1 << 32
			moveRevisionsTo(t, dir, edge-10)
			p = b.serve(t, nil, "--data-dir", dir)
			equal(t, "revisions are short of the edge", p.get(nodes).revision() < edge, true)
			p.useEveryVerb("second")
			last := p.create(nodes, named("last"))
			equal(t, "revisions are past the edge", last.revision() > edge, true)

			check(t, p.command.Process.Kill())
			_ = p.command.Wait() // reports the kill
			p = b.serve(t, nil, "--data-dir", dir)
			equal(t, "version after a kill", p.get(nodes+"/last").version(), last.version())

			backup := filepath.Join(t.TempDir(), "backup")
			outputOf(t, dir, nil, string(b), "backup", "--data-dir", dir, backup)
			lost := p.create(nodes, named("lost"))
			p.terminate()
			outputOf(t, dir, nil, string(b), "restore", "--data-dir", dir, "--force", backup)
			outputOf(t, dir, nil, string(b), "check", "--data-dir", dir)
			p = b.serve(t, nil, "--data-dir", dir, "--in-memory", "configmaps")
			equal(t, "restored object", p.get(nodes+"/last").Metadata.UID, last.Metadata.UID)
			equal(t, "revisions have jumped", p.create(nodes, named("lost")).revision() > lost.revision(), true)
			p.watchSocket(nodes + "?watch=true&resourceVersion=" + lost.version()).expectFailure(http.StatusGone)
			p.useEveryVerb("third")
			p.terminate()
		})
	}
}

func (p process) terminate() {
	check(p.t, p.command.Process.Signal(syscall.SIGTERM))
	check(p.t, p.command.Wait())
}

// moveRevisionsTo stands in for years of writes. A checksum covers the revision, so it clears them, and the server adds new ones.
func moveRevisionsTo(t *testing.T, dir string, head int64) {
	db := must(sql.Open("sqlite", filepath.Join(dir, "coracle.db")))
	defer db.Close()
	var shift int64
	check(t, db.QueryRowContext(t.Context(), `SELECT ? - max(revision) FROM log`, head).Scan(&shift))
	must(db.ExecContext(t.Context(), fmt.Sprintf(`
		UPDATE log SET revision = revision + %d, previous = iif(previous = 0, 0, previous + %[1]d), checksum = 0;
		UPDATE latest SET revision = revision + %[1]d, checksum = 0;
		UPDATE state SET watermark = watermark + %[1]d;
		UPDATE sqlite_sequence SET seq = seq + %[1]d`, shift)))
}

// useEveryVerb works on objects of its own, whose names start with name.
func (c *cluster) useEveryVerb(name string) {
	t, path := c.t, configMaps+"/"+name
	before := c.get(configMaps).version()
	watch := configMaps + "?watch=true&fieldSelector=metadata.name%3D" + name + "&resourceVersion=" + before
	streams := []*stream{c.watchSocket(watch), c.overHTTP2().watchHTTP(watch)}

	const writers, each = 4, 5
	var writing sync.WaitGroup
	for writer := range writers {
		writing.Go(func() {
			for i := range each {
				body := fmt.Sprintf(`{"metadata":{"name":"%s-%d-%d","labels":{"round":%[1]q}}}`, name, writer, i)
				if got, err := c.try(http.MethodPost, configMaps, body); err != nil || got.code != http.StatusCreated {
					t.Errorf("a create got %d %s, %v", got.code, got.body, err)
				}
			}
		})
	}
	writing.Wait()
	round := configMaps + "?labelSelector=round%3D" + name
	page := c.get(round + "&limit=15")
	equal(t, "items in two pages", len(page.Items)+len(c.get(round+"&continue="+page.Metadata.Continue).Items), writers*each)
	equal(t, "items in the past", len(c.get(round+"&resourceVersionMatch=Exact&resourceVersion="+before).Items), 0)

	large := strings.Repeat("x", 100<<10)
	changes := []object{
		c.create(configMaps, withData(name, large)),
		c.patch(path, `{"data":{"v":"merged"}}`),
		c.expect(http.StatusOK, http.MethodPatch, path, `[{"op":"add","path":"/data/w","value":"1"}]`, "Content-Type: application/json-patch+json").object(),
		c.expect(http.StatusOK, http.MethodPatch, path+"?fieldManager=test", "{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+"}, data: {a: b}}", applyPatch).object(),
	}
	equal(t, "data", fmt.Sprint(c.get(path).Data), "map[a:b v:merged w:1]")
	const versioned = `{"metadata":{"name":%q,"resourceVersion":%q}}`
	c.expect(http.StatusConflict, http.MethodPut, path, fmt.Sprintf(versioned, name, changes[0].version()))
	changes = append(changes, c.expect(http.StatusOK, http.MethodPut, path, fmt.Sprintf(versioned, name, changes[3].version())).object())
	c.remove(path)
	for _, s := range append(streams, c.watchSocket(watch)) {
		equal(t, "a large value", s.expect("ADDED", name).Data["v"] == large, true)
		for _, change := range changes[1:] {
			equal(t, "version of an event", s.expect("MODIFIED", name).version(), change.version())
		}
		s.expect("DELETED", name)
		s.close()
	}

	c.create(deployments, workload(name, "app:1"))
	c.expect(http.StatusOK, http.MethodPatch, deployments+"/"+name,
		`{"spec":{"template":{"spec":{"containers":[{"name":"app","resources":{"limits":{"memory":"8589934592"}}}]}}}}`,
		"Content-Type: application/strategic-merge-patch+json")
	c.has(deployments+"/"+name, "spec.template.spec.containers[0].image", "app:1", "spec.template.spec.containers[0].resources.limits.memory", "8589934592")
	service := c.expect(http.StatusCreated, http.MethodPost, services, fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"selector":{"app":"web"},"ports":[{"port":80}]}}`, name))
	equal(t, "the Service has an address", strings.HasPrefix(service.at("spec.clusterIP"), "10.43."), true)
	c.awaitCode(http.StatusOK, "/api/v1/namespaces/default/endpoints/"+name)
}

// It installs for arm64 with the flags of a release, so that no dependency is compiled again.
func TestInteropGoInstall(t *testing.T) {
	const version = "v1.2.3"
	proxy, home := t.TempDir(), t.TempDir()
	versions := filepath.Join(proxy, modulePath, "@v")
	check(t, os.MkdirAll(versions, 0o700))
	for name, content := range map[string][]byte{
		"list":            []byte(version + "\n"),
		version + ".info": []byte(`{"Version":"` + version + `"}`),
		version + ".mod":  must(os.ReadFile(checkout + "/go.mod")),
		version + ".zip":  moduleZip(t, version),
	} {
		check(t, os.WriteFile(filepath.Join(versions, name), content, 0o600))
	}
	// This machine's module cache, once it is complete, is the proxy for the dependencies.
	outputOf(t, checkout, nil, "go", "mod", "download")
	downloads := filepath.Join(outputOf(t, checkout, nil, "go", "env", "GOMODCACHE"), "cache", "download")
	outputOf(t, home, []string{
		"GOPROXY=file://" + proxy + ",file://" + downloads, "GOSUMDB=off", "GOPRIVATE=", "GONOPROXY=none", "GOFLAGS=-modcacherw -gcflags=all=-dwarf=false",
		"GOPATH=" + home, "GOMODCACHE=" + home + "/modules", "GOBIN=", "GOOS=linux", "GOARCH=arm64", "CGO_ENABLED=0",
	}, "go", "install", "-ldflags=-s -w", "-trimpath", modulePath+"@"+version)

	installed := append(must(filepath.Glob(home+"/bin/*/coracle")), home+"/bin/coracle")[0] // the second on an arm64 host
	b := emulated(t, "qemu-aarch64-static", "cortex-a53", installed)
	equal(t, "version", strings.Fields(string(must(b.command(t, nil, "version").Output())))[1], version)
	p := b.serve(t, nil, "--data-dir", t.TempDir())
	p.has("/version", "gitVersion", "v1.34.0+coracle."+version)
	p.read("/openapi/v3/api/v1")
}
