package schedule

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coracle/coracle/server/internal/datadir"
)

func wantUnmounted(t *testing.T, g *diskGuard, dir, says string) {
	t.Helper()
	_, wasAbsent := os.Stat(dir)
	if err := g.prepare(dir); err == nil || !strings.Contains(err.Error(), says) {
		t.Fatalf("%s: got %v, want an error that says %q", dir, err, says)
	}
	if _, isAbsent := os.Stat(dir); wasAbsent != nil && isAbsent == nil {
		t.Fatalf("%s has been made", dir)
	}
}

func TestAMountPointInFstabMustBeMounted(t *testing.T) {
	root, g := t.TempDir(), newDiskGuard(nil)
	for _, name := range []string{"usb disk", "usb disk2", "bound"} {
		check(t, os.Mkdir(filepath.Join(root, name), 0o700))
	}
	check(t, os.Symlink(root+"/usb disk", root+"/link"))
	g.fstab = root + "/fstab"
	check(t, os.WriteFile(g.fstab, []byte("/dev/a / ext4\n#/dev/b "+root+" ext4\n/dev/c none swap sw\n/srv "+root+"/bound none bind\n"+
		"UUID=1\t"+root+`/usb\040disk/ vfat nofail 0 0`+"\n"), 0o600))
	for _, dir := range []string{"/usb disk", "/usb disk/backups/", "/link/backups"} {
		wantUnmounted(t, g, root+dir, "nothing is mounted there")
	}
	for _, dir := range []string{"/usb disk2/backups", "/bound/backups"} {
		check(t, g.prepare(root+dir))
	}
}

func TestADiskThatHasBeenSeenMustBeThereAfterARestart(t *testing.T) {
	dataDir, usb := must(datadir.Lock(t.TempDir())), must(filepath.EvalSymlinks(t.TempDir()))
	defer func() { check(t, dataDir.Unlock()) }()
	dir := usb + "/backups"
	check(t, newDiskGuard(dataDir).prepare(dir))
	check(t, os.Remove(dir))
	wantUnmounted(t, newDiskGuard(dataDir), dir, "it has gone")

	// This is the note that a mounted disk leaves. A folder of the same name on the card does not pass for it.
	check(t, dataDir.Write(datadir.BackupDisk, []byte(`{"dir":"`+dir+`","mountPoint":"`+usb+`"}`)))
	check(t, os.Mkdir(dir, 0o700))
	wantUnmounted(t, newDiskGuard(dataDir), dir, "one was at "+usb)
	check(t, newDiskGuard(dataDir).prepare(usb+"/elsewhere"))
}
