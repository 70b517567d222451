//go:build faults

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestFaultOfTheManifestsDisk(t *testing.T) {
	t.Parallel()
	const configMaps = "/api/v1/namespaces/default/configmaps/"
	stick := newDisk(t, t.TempDir(), 16)
	write := func(name string) {
		text := "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}"
		check(t, os.WriteFile(filepath.Join(stick.root, name+".yaml"), []byte(text), 0o600))
	}
	write("copied")
	write("other")
	server, c := build(t).newBoard(t, "--manifests", stick.root).boot()
	c.awaitCode(http.StatusOK, configMaps+"other")
	uid := c.get(configMaps + "other").Metadata.UID

	check(t, unix.Unmount(stick.root, unix.MNT_DETACH))
	write("copied")
	eventually(t, "the missing disk is reported", func() bool { return strings.Contains(server.output(), "which is not mounted") })

	eventually(t, "the disk mounts again", func() bool { return unix.Mount(stick.device, stick.root, "ext4", 0, "") == nil })
	check(t, os.Remove(filepath.Join(stick.root, "copied.yaml")))
	c.awaitCode(http.StatusNotFound, configMaps+"copied")
	equal(t, "the UID of the object that stayed on the disk", c.get(configMaps+"other").Metadata.UID, uid)
	server.stop()
}
