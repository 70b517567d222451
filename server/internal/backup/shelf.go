package backup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/sqlstore"
)

// shelf is one database's scheduled backups, in a directory that may hold other files too.
// Each is named coracle-SERVER-NUMBER-TIME.backup. The number orders them; the time is for people.
type shelf struct {
	dir, prefix string
	own         []*shelved // oldest first
	// highest is the highest number under the prefix, whichever database it is of.
	highest int64
	drafts  []string
}

type shelved struct {
	Header
	path string
}

func shelfPrefix(authority []byte) string {
	server := sha256.Sum256(authority)
	return fmt.Sprintf("coracle-%x-", server[:4])
}

// parseShelfName returns zero for a name that is not a scheduled backup's, or its draft's.
func parseShelfName(name string) (number int64, isDraft bool) {
	pattern := regexp.MustCompile(`^coracle-[0-9a-f]{8}-(\d{6,18})-\d+T\d{6}Z\.backup(` + regexp.QuoteMeta(draftMark) + `\d+)?$`)
	parts := pattern.FindStringSubmatch(name)
	if parts == nil {
		return 0, false
	}
	number, _ = strconv.ParseInt(parts[1], 10, 64) // 18 digits fit
	return number, parts[2] != ""
}

func numberOf(path string) int64 {
	number, _ := parseShelfName(filepath.Base(path))
	return number
}

// openShelf takes a backup that cannot be read for another's, since nothing says whose it is.
func openShelf(dir string, authority []byte, isOwn func(*shelved) bool) (*shelf, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	s := &shelf{dir: dir, prefix: shelfPrefix(authority)}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), s.prefix) || !entry.Type().IsRegular() {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		switch number, isDraft := parseShelfName(entry.Name()); {
		case isDraft:
			s.drafts = append(s.drafts, path)
		case number > 0:
			s.highest = max(s.highest, number)
			if header, found := headerOf(path); found && isOwn(&shelved{header, path}) {
				s.own = append(s.own, &shelved{header, path})
			}
		}
	}
	slices.SortStableFunc(s.own, func(a, b *shelved) int { return cmp.Compare(numberOf(a.path), numberOf(b.path)) })
	return s, nil
}

// newest returns nil if there is none.
func (s *shelf) newest() *shelved {
	if len(s.own) == 0 {
		return nil
	}
	return s.own[len(s.own)-1]
}

// newestRegular is newest, but for the extra backups.
func (s *shelf) newestRegular() *shelved {
	for _, b := range slices.Backward(s.own) {
		if !b.IsExtra {
			return b
		}
	}
	return nil
}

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

// readBackup visits the records for as long as visit returns true.
func readBackup(ctx context.Context, path string, visit func(*sqlstore.Stored) bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	d, err := newDecoder(file)
	if err != nil {
		return err
	}
	for r, err := range d.records("", silent) {
		if err := errors.Join(err, ctx.Err()); err != nil || !visit(r) {
			return err
		}
	}
	return nil
}

// databaseIn reads a backup as far as the object that identifies its database. It returns "" if it does not get there.
func databaseIn(ctx context.Context, path string) types.UID {
	s := newSurvey(path, nil)
	_ = readBackup(ctx, path, func(r *sqlstore.Stored) bool {
		if r.Key == databaseKey() {
			s.add(r)
		}
		return r.Key != databaseKey()
	})
	return s.moment.Database
}

func (s *shelf) nextPath(now time.Time) string {
	return filepath.Join(s.dir, fmt.Sprintf("%s%06d-%s.backup", s.prefix, s.highest+1, now.UTC().Format("20060102T150405Z")))
}

// removeDrafts clears away what power cuts have left.
func (s *shelf) removeDrafts() (err error) {
	for _, path := range s.drafts {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

// prune keeps some regular backups, and an extra one for as long as it is the newest.
// If extra ones counted, a few revocations would push out every backup of the days before.
func (s *shelf) prune(keep int) (err error) {
	for _, b := range slices.Backward(s.own) {
		switch {
		case !b.IsExtra && keep > 0:
			keep--
		case b != s.newest():
			err = errors.Join(err, os.Remove(b.path))
		}
	}
	return err
}
