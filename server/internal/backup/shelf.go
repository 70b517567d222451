package backup

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/coracle/coracle/server/internal/datadir"
)

// shelf is one server's scheduled backups, in a directory that may hold other files too.
// Each is named coracle-SERVER-NUMBER-TIME.backup. The number orders them; the time is for people.
type shelf struct {
	dir, prefix string
	backups     []shelved // oldest first
	drafts      []string
}

type shelved struct {
	number int64
	path   string
}

func openShelf(dir string, authority []byte) (*shelf, error) {
	// A missing parent is taken for a disk that is not mounted.
	err := os.Mkdir(dir, 0o700)
	if err == nil {
		err = datadir.Sync(filepath.Dir(filepath.Clean(dir)))
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	server := sha256.Sum256(authority)
	s := &shelf{dir: dir, prefix: fmt.Sprintf("coracle-%x-", server[:4])}
	own := regexp.MustCompile(`^` + s.prefix + `(\d{6,18})-\d+T\d{6}Z\.backup(` + regexp.QuoteMeta(draftMark) + `\d+)?$`)
	for _, entry := range entries {
		switch parts, path := own.FindStringSubmatch(entry.Name()), filepath.Join(dir, entry.Name()); {
		case parts == nil || !entry.Type().IsRegular():
		case parts[2] != "":
			s.drafts = append(s.drafts, path)
		default:
			number, _ := strconv.ParseInt(parts[1], 10, 64) // 18 digits fit
			s.backups = append(s.backups, shelved{number, path})
		}
	}
	slices.SortStableFunc(s.backups, func(a, b shelved) int { return cmp.Compare(a.number, b.number) })
	return s, nil
}

func (s *shelf) last() shelved {
	if len(s.backups) == 0 {
		return shelved{}
	}
	return s.backups[len(s.backups)-1]
}

func (s *shelf) newest() string { return s.last().path }

// headerOf finds none in a backup that cannot be read.
func headerOf(path string) (header Header, found bool) {
	file, err := os.Open(path)
	if err != nil {
		return Header{}, false
	}
	defer func() { _ = file.Close() }() // it was only read
	d, err := newDecoder(file)
	if err != nil {
		return Header{}, false
	}
	return d.header, true
}

// add returns the path for the next backup.
func (s *shelf) add(now time.Time) string {
	number := s.last().number + 1
	name := fmt.Sprintf("%s%06d-%s.backup", s.prefix, number, now.UTC().Format("20060102T150405Z"))
	s.backups = append(s.backups, shelved{number, filepath.Join(s.dir, name)})
	return s.newest()
}

// removeDrafts clears away what power cuts have left.
func (s *shelf) removeDrafts() (err error) {
	for _, path := range s.drafts {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

// prune spares a backup from beyond the newest revision: it is all that is left of a database that was lost.
func (s *shelf) prune(keep int, revision int64) (err error) {
	for _, old := range s.backups[:max(0, len(s.backups)-keep)] {
		if header, _ := headerOf(old.path); header.Revision <= revision {
			err = errors.Join(err, os.Remove(old.path))
		}
	}
	return err
}
