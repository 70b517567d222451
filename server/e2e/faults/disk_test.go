//go:build faults

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/server/e2e"
)

func runTool(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// undoLater runs a script when undo is called or the test ends. A shell waits for that on a pipe,
// so the script also runs if the test binary panics, times out or is interrupted.
// It starts at once in dir, and so keeps hold of that file system whatever is unmounted meanwhile.
func undoLater(t *testing.T, dir, script string, args ...string) (undo func()) {
	t.Helper()
	shell := exec.CommandContext(context.WithoutCancel(t.Context()), "sh",
		append([]string{"-c", "read -r _; " + script, "undo"}, args...)...)
	shell.Dir = dir
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe := e2e.Must(shell.StdinPipe())
	e2e.Check(t, shell.Start())
	undo = sync.OnceFunc(func() {
		if err := errors.Join(pipe.Close(), shell.Wait()); err != nil {
			t.Errorf("%s, with %q: %v", script, args, err)
		}
	})
	t.Cleanup(undo)
	return undo
}

// disk is an ext4 file system on an image that the test has made.
type disk struct {
	t                   *testing.T
	image, device, root string
}

func newDisk(t *testing.T, parent string, mebibytes int) *disk {
	t.Helper()
	d := &disk{t: t, image: filepath.Join(parent, "image"), root: t.TempDir()}
	runTool(t, "mkfs.ext4", "-q", "-b", "4096", "-m", "0", "-E", "lazy_itable_init=0", d.image, fmt.Sprint(mebibytes, "M"))
	d.device = runTool(t, "losetup", "--find", "--show", d.image)
	undoLater(t, "/", `if mountpoint -q "$1"; then umount --lazy "$1"; fi; losetup --detach "$2"`, d.root, d.device)
	d.mount()
	return d
}

// mount switches off ext4's habit of saving a renamed file that nobody synced, which would hide a missing sync.
func (d *disk) mount() {
	d.t.Helper()
	e2e.Check(d.t, unix.Mount(d.device, d.root, "ext4", 0, "noauto_da_alloc"))
}

// open returns the root directory and its device number, once sure that they are on the test's image.
// Everything that harms a file system goes through it.
func (d *disk) open() (root *os.File, number string) {
	d.t.Helper()
	root = e2e.Must(os.Open(d.root))
	var stat unix.Stat_t
	e2e.Check(d.t, unix.Fstat(int(root.Fd()), &stat))
	number = fmt.Sprintf("%d:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev))
	backing, err := os.ReadFile("/sys/dev/block/" + number + "/loop/backing_file")
	if err != nil || !os.SameFile(e2e.Must(os.Stat(strings.TrimSpace(string(backing)))), e2e.Must(os.Stat(d.image))) {
		d.t.Fatalf("%s is not on the image %s", d.root, d.image)
	}
	return root, number
}

func (d *disk) sync() {
	d.t.Helper()
	root, _ := d.open()
	defer root.Close()
	e2e.Check(d.t, unix.Syncfs(int(root.Fd())))
}

// loss says how much of the unsynced data a power cut destroys. The values are those of ext4's shutdown ioctl.
type loss int

const (
	// losesContent keeps the names of files, as when the journal has just been written.
	losesContent loss = 1
	losesAll     loss = 2
)

func (l loss) String() string {
	if l == losesAll {
		return "losing all that was not synced"
	}
	return "losing content but no names"
}

func (d *disk) shutDown(lost loss) {
	d.t.Helper()
	const shutdown = 0x8004587d
	root, _ := d.open()
	defer root.Close()
	e2e.Check(d.t, unix.IoctlSetPointerInt(int(root.Fd()), shutdown, int(lost)))
}

func (d *disk) remount() {
	d.t.Helper()
	// A child that another test is starting holds copies of this one's descriptors for a moment.
	e2e.Eventually(d.t, "the disk is unmounted", func() bool { return unix.Unmount(d.root, 0) == nil })
	d.mount()
}
