package schedule

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/coracle/coracle/server/internal/backup/format"
)

// backupFiles are one database's scheduled backups, in a directory that may hold other files too.
type backupFiles struct {
	dir, prefix string
	own         []*backupFile // oldest first
	// highest is the highest number under the prefix, whichever database it is of.
	highest   int64
	tempFiles []string
}

type backupFile struct {
	format.Header
	path   string
	number int64
}

// listBackups reads the headers of a cluster's backups. One that cannot be read counts as another database's, and so is never deleted.
func listBackups(dir string, caCertificate []byte, isOwn func(*backupFile) bool) (*backupFiles, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	f := &backupFiles{dir: dir, prefix: format.ScheduledPrefix(caCertificate)}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), f.prefix) || !entry.Type().IsRegular() {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		switch number, isTemp := format.ParseScheduledName(entry.Name()); {
		case isTemp:
			f.tempFiles = append(f.tempFiles, path)
		case number > 0:
			f.highest = max(f.highest, number)
			header, err := format.ReadHeader(path)
			if b := (&backupFile{header, path, number}); err == nil && isOwn(b) {
				f.own = append(f.own, b)
			}
		}
	}
	slices.SortStableFunc(f.own, func(a, b *backupFile) int { return cmp.Compare(a.number, b.number) })
	return f, nil
}

// newest returns nil if there is none.
func (f *backupFiles) newest() *backupFile {
	if len(f.own) == 0 {
		return nil
	}
	return f.own[len(f.own)-1]
}

// newestRegular returns the newest that is not an extra backup, or nil.
func (f *backupFiles) newestRegular() *backupFile {
	for _, b := range slices.Backward(f.own) {
		if !b.IsExtra {
			return b
		}
	}
	return nil
}

func (f *backupFiles) nextPath(now time.Time) string {
	return filepath.Join(f.dir, format.ScheduledName(f.prefix, f.highest+1, now))
}

// removeTempFiles clears away what power cuts have left.
func (f *backupFiles) removeTempFiles() (err error) {
	for _, path := range f.tempFiles {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

// prune keeps some regular backups, and an extra one for as long as it is the newest.
// If extra ones counted, a few revocations would push out every backup of the days before.
func (f *backupFiles) prune(keep int) (err error) {
	for _, b := range slices.Backward(f.own) {
		switch {
		case !b.IsExtra && keep > 0:
			keep--
		case b != f.newest():
			err = errors.Join(err, os.Remove(b.path))
		}
	}
	return err
}
