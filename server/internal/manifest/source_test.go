package manifest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/resources"
)

// takeoverFile is the one that the log asks for.
func (b *board) takeoverFile() string {
	return regexp.MustCompile(regexp.QuoteMeta(takeoverPrefix) + `\w+`).FindString(b.lines.String())
}

// mount puts a disk's directory at a path and lists it as mounted, which takes no privileges.
func (b *board) mount(disk, point string) (unmount func()) {
	check(os.MkdirAll(disk, 0o700))
	check(os.MkdirAll(point, 0o700))
	check(os.Rename(point, disk+".hidden"))
	check(os.Rename(disk, point))
	b.mounted = []*procfs.MountInfo{{MountPoint: point, Root: "/", FSType: "vfat", MajorMinorVer: "8:1"}}
	return func() {
		check(os.Rename(point, disk))
		check(os.Rename(disk+".hidden", point))
		b.mounted = nil
	}
}

func TestAStrayFileUnderAMountPointPrunesNothing(t *testing.T) {
	for _, point := range []string{".", "sub"} {
		for stray, text := range map[string]string{"stray.yaml": configMap("a", "x"), "a.yaml": configMap("a", "x"), "empty.yaml": ""} {
			whileOnAndOff(t, func(b *board, next func()) {
				disk := filepath.Join(b.t.TempDir(), "disk")
				unmount := b.mount(disk, b.pathOf(point))
				b.write("sub/a.yaml", configMap("a", "x"))
				b.write("sub/b.yaml", configMap("b", "x"))
				next()
				unmount()
				b.write("sub/"+stray, text)
				next()
				b.has("a=x", "b=x")
				b.remove("sub/" + stray)
				next()
				b.has("a=x", "b=x")
				if !strings.Contains(b.lines.String(), "which is not mounted") {
					b.t.Fatalf("the log:\n%s", &b.lines)
				}
				b.mount(disk, b.pathOf(point))
				b.remove("sub/b.yaml")
				next()
				b.has("a=x")
			})
		}
	}
}

func TestADiskMountedOverTheDirectoryPrunesOnlyOnceThatIsConfirmed(t *testing.T) {
	whileOnAndOff(t, func(b *board, next func()) {
		b.write("a.yaml", configMap("a", "x"))
		next()
		b.mount(filepath.Join(b.t.TempDir(), "disk"), b.Dir)
		b.write("b.yaml", configMap("b", "x"))
		next()
		b.has("a=x", "b=x")
		takeover := b.takeoverFile()
		b.logged("hides the directory")
		b.write(takeover)
		next()
		b.has("b=x")
	})
}

func TestASwappedLinkPrunes(t *testing.T) {
	whileOnAndOff(t, func(b *board, next func()) {
		for _, name := range []string{"one", "two", "three"} {
			release := b.t.TempDir()
			if name == "two" {
				b.mount(filepath.Join(b.t.TempDir(), "disk"), release)
			}
			check(os.Remove(b.Dir))
			check(os.Symlink(release, b.Dir))
			b.write(name+".yaml", configMap(name, "x"))
			next()
			b.has(name + "=x")
		}
		check(os.Remove(b.Dir))
		check(os.Symlink(b.t.TempDir(), b.Dir))
		next()
		b.has()
		b.logged()
	})
}

func TestACheckoutPrunes(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	whileOnAndOff(t, func(b *board, next func()) {
		git := func(args string) {
			const identity = "-c user.name=test -c user.email=test@example.com "
			command := exec.CommandContext(b.t.Context(), "git", strings.Fields(identity+args)...)
			command.Dir, command.Env = filepath.Dir(b.Dir), []string{"GIT_CONFIG_NOSYSTEM=1"}
			if out, err := command.CombinedOutput(); err != nil {
				b.t.Fatalf("git %s: %v: %s", args, err, out)
			}
		}
		git("init")
		for _, name := range []string{"one", "two"} {
			b.remove(".")
			b.write("sub/"+name+".yaml", configMap(name, "x"))
			git("add -A")
			git("commit -m " + name)
		}
		next()
		held := must(os.Open(b.Dir)) // so that its inode number is not used again
		defer held.Close()
		git("checkout HEAD~")
		next()
		b.has("one=x")
		b.logged()
	})
}

func TestANewCopyOfTheDirectoryPrunes(t *testing.T) {
	whileOnAndOff(t, func(b *board, next func()) {
		b.write("a.yaml", configMap("a", "x"))
		b.write("b.yaml", configMap("b", "x"))
		next()
		check(os.Rename(b.Dir, b.Dir+".old"))
		b.write("a.yaml", configMap("a", "x"))
		next()
		b.has("a=x")
		b.logged()
	})
}

func TestAServerLeavesAnothersSetAlone(t *testing.T) {
	for _, otherPath := range []bool{false, true} {
		b := newBoard(t)
		b.Server = "one"
		b.write("all.yaml", configMap("both", "x"), configMap("first", "x"))
		b.run(2)
		if otherPath {
			b.Dir = t.TempDir()
		} else {
			b.Server = "two" // on a clone of the card, where even the inode numbers agree
		}
		b.write("all.yaml", configMap("both", "x"), configMap("second", "x"))
		b.restart()
		b.runUntilIdle()
		b.has("both=x", "first=x", "second=x")
		b.logged("it came from")
		b.write("all.yaml", "# nothing\n")
		b.runUntilIdle()
		b.has("first=x")
	}
}

// applyWithoutSource stores an object as releases did that recorded only inode numbers.
func (b *board) applyWithoutSource(file, name string) {
	b.write(file, configMap(name, "x"))
	var inodes []string
	for _, dir := range parentDirs(file) {
		inodes = append(inodes, strconv.FormatUint(list(b.Dir).dirs[dir].number, 10))
	}
	var obj unstructured.Unstructured
	check(yaml.Unmarshal([]byte(configMap(name, "x")), &obj))
	obj.SetLabels(map[string]string{"coracle/manifest": "created"})
	obj.SetAnnotations(map[string]string{
		"coracle/manifest-file": file, "coracle/manifest-object": "configmaps/default/" + name,
		"coracle/manifest-inodes": strings.Join(inodes, " "),
	})
	req := b.request("configmaps", name)
	req.FieldManager = "coracle-manifests"
	must(b.Registry.Patch(b.t.Context(), req, resources.Body{MediaType: string(types.ApplyYAMLPatchType), Data: must(encode(&obj))}))
}

func TestMarksWithoutASourceAreRecognised(t *testing.T) {
	replace := func(b *board, dir string) {
		check(os.Rename(b.pathOf(dir), b.Dir+".old"))
		b.write("sub/a.yaml", configMap("a", "x"))
	}
	for name, c := range map[string]struct {
		change func(*board)
		prunes bool
	}{
		"a removed file":          {func(b *board) { b.remove("sub/b.yaml") }, true},
		"a stray copy":            {func(b *board) { replace(b, ".") }, false},
		"a stray copy lower down": {func(b *board) { replace(b, "sub") }, false},
		"a checkout":              {func(b *board) { replace(b, "."); b.write(".git/HEAD") }, true},
		"another server":          {func(b *board) { replace(b, "."); b.write(".git/HEAD"); b.Server = "two" }, false},
		"a swapped link": {func(b *board) {
			replace(b, ".")
			check(os.Rename(b.Dir, b.Dir+".new"))
			check(os.Symlink(b.Dir+".new", b.Dir))
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBoard(t)
			b.applyWithoutSource("sub/a.yaml", "a")
			b.applyWithoutSource("sub/b.yaml", "b")
			uid := b.get("configmaps", "a").GetUID()
			c.change(b)
			b.run(2)
			b.restart()
			b.runUntilIdle()
			if c.prunes {
				b.has("a=x")
			} else {
				b.has("a=x", "b=x")
			}
			if a := b.get("configmaps", "a"); a.GetUID() != uid || a.GetLabels()[originLabel] != string(created) {
				t.Fatalf("not recognised: %v", a)
			}
			b.remove("sub/a.yaml")
			b.runUntilIdle()
			if c.prunes {
				b.has()
			} else {
				b.has("b=x")
			}
		})
	}
}

func TestAPathIsPlacedOnItsMount(t *testing.T) {
	table := mountTable{
		{MountPoint: "/", Root: "/", FSType: "ext4", MajorMinorVer: "179:2"},
		{MountPoint: "/home", Root: "/home", FSType: "ext4", MajorMinorVer: "179:2"},
		{MountPoint: "/srv", Root: "/data", FSType: "ext4", MajorMinorVer: "179:2"},
		{MountPoint: `/media/my\040disk`, Root: "/", FSType: "autofs", MajorMinorVer: "0:40"},
		{MountPoint: `/media/my\040disk`, Root: "/", FSType: "vfat", MajorMinorVer: "8:1"},
	}
	for name, entry := range map[string]int{"/etc": 0, "/home/ann": 0, "/srv": 2, "/srv2": 0, "/media/my disk/a": 4} {
		if got := table.find(name); got != mountOf(table[entry]) {
			t.Errorf("%s is on %v", name, got)
		}
	}
}

func TestAnotherDiskAtTheSameMountPointPrunesNothing(t *testing.T) {
	for _, point := range []string{".", "sub"} {
		b := newBoard(t)
		b.write("sub/a.yaml", configMap("a", "x"))
		b.run(2)
		b.edit("a", func(c *corev1.ConfigMap) { // as if it had come from a disk with the same inode numbers
			ids := strings.Fields(c.Annotations[directoriesAnnotation])
			for depth, name := range parentDirs("sub/a.yaml") {
				if point == "." || name == point {
					ids[depth] = directoryID(ids[depth]).inode() + "@other"
				}
			}
			c.Annotations[directoriesAnnotation] = strings.Join(ids, " ")
		})
		if diskID(b.Dir) == "" {
			t.Skip("this system gives disks no ID")
		}
		b.remove("sub/a.yaml")
		b.write("sub/b.yaml", configMap("b", "x"))
		b.restart()
		b.runUntilIdle()
		b.has("a=x", "b=x")
		b.logged("is not the directory that it came from")
	}
}
