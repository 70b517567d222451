package binary

import (
	"archive/zip"
	"bytes"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	modzip "golang.org/x/mod/zip"

	"github.com/coracle/coracle/server/e2e"
)

const modulePath = "github.com/coracle/coracle"

// outputOf runs a program that must succeed, with some more variables.
func outputOf(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	command := exec.CommandContext(t.Context(), name, args...)
	command.Dir, command.Stderr = dir, &complaints
	command.Env = append(command.Environ(), env...)
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", name, args, err, out, &complaints)
	}
	return strings.TrimSpace(string(out))
}

// sourceFile is a path in the checkout.
type sourceFile string

func (f sourceFile) Path() string { return string(f) }

func (f sourceFile) Lstat() (fs.FileInfo, error) {
	return os.Lstat(filepath.Join(e2e.RepoRoot, string(f)))
}

func (f sourceFile) Open() (io.ReadCloser, error) {
	return os.Open(filepath.Join(e2e.RepoRoot, string(f)))
}

// moduleZip packs the working tree as a module proxy would, and fails where that would.
func moduleZip(t *testing.T, version string) []byte {
	ignored := append(strings.Fields(string(e2e.Must(os.ReadFile(e2e.RepoRoot+"/.gitignore")))), "/.git/")
	var files []modzip.File
	e2e.Check(t, fs.WalkDir(os.DirFS(e2e.RepoRoot), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, sourceFile(path))
		} else if slices.Contains(ignored, "/"+path+"/") {
			return fs.SkipDir
		}
		return err
	}))
	var packed bytes.Buffer
	e2e.Check(t, modzip.Create(&packed, module.Version{Path: modulePath, Version: version}, files))
	return packed.Bytes()
}

// TestInteropGoInstall runs a real `go install`, which is too slow for every run.
func TestTheModuleHasWhatGoInstallNeeds(t *testing.T) {
	t.Parallel()
	definition := e2e.Must(modfile.Parse("go.mod", e2e.Must(os.ReadFile(e2e.RepoRoot+"/go.mod")), nil))
	e2e.Equal(t, "replace and exclude lines", len(definition.Replace)+len(definition.Exclude), 0)

	packed := moduleZip(t, "v1.0.0")
	archive := e2e.Must(zip.NewReader(bytes.NewReader(packed), int64(len(packed))))
	const format = `{{range .GoFiles}}{{$.ImportPath}}/{{.}} {{end}}{{range .EmbedFiles}}{{$.ImportPath}}/{{.}} {{end}}`
	found := 0
	for _, needed := range strings.Fields(outputOf(t, e2e.RepoRoot, nil, "go", "list", "-deps", "-f", format, ".")) {
		if path, isOurs := strings.CutPrefix(needed, modulePath+"/"); isOurs {
			_, err := fs.Stat(archive, modulePath+"@v1.0.0/"+path)
			e2e.Check(t, err)
			found++
		}
	}
	e2e.Equal(t, "the binary has sources", found > 0, true)
}
