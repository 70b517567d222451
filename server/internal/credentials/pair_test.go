package credentials

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func newPEMPair() (certificate, key []byte) {
	key = must(newKeyPEM())
	return must(selfSign(key)), key
}

func TestOnlyAGoodPairReplacesTheLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root, log := t.TempDir(), new(bytes.Buffer)
		certificateFile, keyFile := filepath.Join(root, "live", "crt"), filepath.Join(root, "live", "key")
		write := func(path string, content []byte) { check(t, os.WriteFile(path, content, 0o600)) }
		// This is how a mounted Secret changes.
		swapIn := func(certificate, key []byte) {
			version := must(os.MkdirTemp(root, ""))
			write(filepath.Join(version, "crt"), certificate)
			write(filepath.Join(version, "key"), key)
			check(t, os.Symlink(version, filepath.Join(root, "next")))
			check(t, os.Rename(filepath.Join(root, "next"), filepath.Join(root, "live")))
		}
		first, firstKey := newPEMPair()
		second, secondKey := newPEMPair()
		swapIn(first, firstKey)
		pair := must(LoadPair(certificateFile, keyFile, slog.New(slog.NewTextHandler(log, nil))))
		expect := func(what string, want []byte, lines int) {
			t.Helper()
			for range 3 {
				time.Sleep(rereadInterval)
				if !pair.Certificate().Leaf.Equal(must(parseChain(want))[0]) {
					t.Fatalf("%s: the wrong certificate is served", what)
				}
			}
			if got := strings.Count(log.String(), "\n"); got != lines {
				t.Fatalf("%s: want %d lines, got:\n%s", what, lines, log)
			}
		}
		expect("at first", first, 0)
		write(certificateFile, second)
		expect("half replaced", first, 1)
		write(keyFile, secondKey)
		expect("replaced in place", second, 1)
		swapIn(append(bytes.Clone(first), second[:100]...), firstKey)
		expect("a chain cut short", second, 2)
		check(t, os.Remove(keyFile))
		expect("no key", second, 3)
		swapIn(first, firstKey)
		expect("replaced through a link", first, 3)
	})
}

func TestAStalledDiskHoldsUpNoHandshake(t *testing.T) {
	certificate, key := newPEMPair()
	dir := dirWith(t, map[string]string{"crt": string(certificate), "key": string(key)})
	pair := must(LoadPair(dir.Path("crt"), dir.Path("key"), slog.Default()))
	// Opening a pipe blocks until it has a writer.
	check(t, os.Remove(dir.Path("key")))
	check(t, syscall.Mkfifo(dir.Path("key"), 0o600))
	want, stalled := pair.Certificate(), pair.reading
	pair.began = pair.began.Add(-time.Hour)
	if pair.Certificate() != want || pair.reading != stalled {
		t.Error("a second reading was begun")
	}
	check(t, os.WriteFile(dir.Path("key"), key, 0o600))
	<-stalled
}
