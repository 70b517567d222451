//go:build faults

package faults

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/server/e2e"
)

func TestFaultOfTheManifestsDisk(t *testing.T) {
	t.Parallel()
	const configMaps = "/api/v1/namespaces/default/configmaps/"
	stick := newDisk(t, t.TempDir(), 16)
	write := func(name string) {
		text := "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}"
		e2e.Check(t, os.WriteFile(filepath.Join(stick.root, name+".yaml"), []byte(text), 0o600))
	}
	write("copied")
	write("other")
	server, c := newBoard(t, e2e.Build(t), "--manifests", stick.root).boot()
	c.AwaitCode(http.StatusOK, configMaps+"other")
	uid := c.Get(configMaps + "other").Metadata.UID

	e2e.Check(t, unix.Unmount(stick.root, unix.MNT_DETACH))
	write("copied")
	e2e.Eventually(t, "the missing disk is reported", func() bool { return strings.Contains(server.output(), "which is not mounted") })

	e2e.Eventually(t, "the disk mounts again", func() bool { return unix.Mount(stick.device, stick.root, "ext4", 0, "") == nil })
	e2e.Check(t, os.Remove(filepath.Join(stick.root, "copied.yaml")))
	c.AwaitCode(http.StatusNotFound, configMaps+"copied")
	e2e.Equal(t, "the UID of the object that stayed on the disk", c.Get(configMaps+"other").Metadata.UID, uid)
	server.stop()
}
