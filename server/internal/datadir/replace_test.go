package datadir

import (
	"errors"
	"maps"
	"os"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeAll(files map[string]string) func(*Dir) error {
	return func(d *Dir) (err error) {
		for name, content := range files {
			err = errors.Join(err, d.Write(name, []byte(content)))
		}
		return err
	}
}

// readAll gives a directory as a file without content.
func readAll(t *testing.T, path string) map[string]string {
	names, err := namesIn(path)
	check(t, err)
	files := map[string]string{}
	for _, name := range names {
		content, _ := os.ReadFile(path + "/" + name)
		files[name] = string(content)
	}
	return files
}

// cutAt makes one rename the last thing that happens, and has it take place if its number is odd.
func (d *Dir) cutAt(step int) {
	d.rename = func(from, to string) error {
		step -= 2
		if step >= 0 {
			return os.Rename(from, to)
		} else if step == -1 {
			return errors.Join(os.Rename(from, to), os.ErrClosed)
		}
		return os.ErrClosed
	}
}

func TestAReplacementThatIsCutAnywhereEndsAllOldOrAllNew(t *testing.T) {
	staged := map[string]string{Database: "new", CAKey: "new", "later.key": "new"}
	for _, old := range []map[string]string{
		{}, {Database: "old", Database + "-wal": "old", CAKey: "old", AdminToken: "old", "later.key": "old"},
	} {
		for step, isCut := 0, true; isCut; step++ {
			d, err := Lock(t.TempDir())
			check(t, err)
			check(t, writeAll(old)(d))
			d.cutAt(step)
			_, err = d.Replace(writeAll(staged))
			isCut = err != nil
			// The recovery is cut too, each time after one step.
			for d.cutAt(1); d.Recover() != nil; d.cutAt(1) {
				if content, _ := d.Read(Database); string(content) == "new" && d.Has(Database+"-wal") {
					t.Fatalf("cut at %d: the old WAL is beside the new database", step)
				}
			}
			want, wantOld := maps.Clone(staged), old
			if step == 0 {
				want, wantOld = old, nil
			} else if len(old) > 0 {
				want["before-restore-1"] = ""
			}
			got, gotOld := readAll(t, d.Path("")), readAll(t, d.Path("before-restore-1"))
			if !maps.Equal(got, want) || !maps.Equal(gotOld, wantOld) {
				t.Fatalf("cut at %d: got %v, and %v as the old files", step, got, gotOld)
			}
			check(t, d.Unlock())
		}
	}
}

func TestReadersShareADirectoryButNotWithAServer(t *testing.T) {
	path := t.TempDir()
	for range 2 {
		reader, err := Open(path)
		check(t, err)
		defer reader.Unlock() //nolint:errcheck // nothing was written
		check(t, reader.LockShared())
	}
	if _, err := Lock(path); !errors.Is(err, ErrInUse) {
		t.Fatalf("got %v", err)
	}
}
