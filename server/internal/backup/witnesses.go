package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/sqlstore"
)

// A witness is another state of the cluster that a backup is of: what a restore replaces, what earlier restores
// have set aside, or another backup. This file finds and reads them.

// surveyOfHeader has none of the backup's objects yet.
func surveyOfHeader(path string, h *Header, ciphers []*sqlstore.Cipher) *survey {
	if own := h.ownCipher(); own != nil {
		ciphers = append([]*sqlstore.Cipher{own}, ciphers...)
	}
	s := newSurvey(path, ciphers)
	s.moment = ledger.Moment{Database: h.Database, Revision: h.Revision, Number: numberOf(path), Clock: h.TakenAt}
	s.uptime, s.restores.Gaps = h.position().Uptime, slices.Clone(h.Gaps)
	if _, err := h.Keys.Identity(); err == nil && !h.HasNewCredentials {
		s.keys = h.Keys
	}
	s.incomplete.Insert(surveyedResources()...)
	return s
}

// read goes on until the records end or fail. They are in order, so what comes before a failure is complete.
func (s *survey) read(ctx context.Context, h *Header, records iter.Seq2[*sqlstore.Stored, error]) (failure error) {
	var reached string
	for r, err := range records {
		if failure = errors.Join(err, ctx.Err()); failure != nil {
			break
		}
		s.add(r)
		reached = r.Resource
	}
	for _, resource := range surveyedResources() {
		if (failure == nil || resource < reached) && !slices.Contains(h.Incomplete, resource) {
			s.incomplete.Delete(resource)
		}
	}
	return failure
}

// surveyFile returns nil for a file that is no backup. With an error, the survey has what could be read.
func surveyFile(ctx context.Context, path string, ciphers []*sqlstore.Cipher, wantsObjects func(*survey) bool) (*survey, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	d, err := newDecoder(file)
	if err != nil {
		return nil, err
	}
	s := surveyOfHeader(path, &d.header, ciphers)
	if !wantsObjects(s) {
		return s, nil
	}
	return s, s.read(ctx, &d.header, d.records("", silent))
}

// hearDirectory takes the evidence of a data directory, however damaged. It returns nil for one of another cluster.
func (c *carrier) hearDirectory(ctx context.Context, dir *datadir.Dir) *survey {
	ciphers := c.backup.ciphers
	if key, err := dir.Read(datadir.EncryptionKey); err == nil {
		own, _ := keyfile.Parse(key) // a bad file has none
		ciphers = append(own, ciphers...)
	}
	s := newSurvey(dir.Path(""), ciphers)
	found, err := sqlstore.SalvageFile(ctx, dir.Path(datadir.Database), surveyedResources(), func(r *sqlstore.Stored) error {
		s.add(r)
		return nil
	})
	if s.incomplete.Insert(found.Incomplete...); err != nil {
		s.incomplete.Insert(surveyedResources()...)
	}
	s.moment.Revision, s.moment.Clock, s.uptime = found.At.Revision, c.now.UnixMicro(), found.At.Uptime
	files := credentials.Files{}
	for _, name := range append(datadir.KeyFiles(), datadir.Kubeconfig) {
		files[name], _ = dir.Read(name) // what is missing counts as damaged
	}
	hasSameCA := hasSame(files, c.backup.keys, datadir.CAKey) || hasSame(files, c.backup.keys, datadir.CACertificate)
	if s.moment.Database == "" { // the object that identifies it is among the damage
		if isSame, isOther := s.compareUIDs(c.backup); isSame || hasSameCA && !isOther {
			s.moment.Database = c.backup.moment.Database
		}
	}
	if !hasSameCA && !c.isOfCluster(s, files) {
		return nil
	}
	if s.keys, s.isDamaged = mendKeys(files, c.backup.keys), s.incomplete.Len() > 0 || found.HasLostWrites; s.isDamaged {
		c.report.Unread = append(c.report.Unread, dir.Path(datadir.Database))
	}
	c.hear(s)
	return s
}

// compareUIDs reports whether two states have an object with the same UID, and one with the same name and another UID.
func (s *survey) compareUIDs(other *survey) (isSame, isOther bool) {
	for key, o := range s.objects {
		if namesake := other.objects[key]; namesake != nil && o.uid != "" && namesake.uid != "" {
			isSame, isOther = isSame || o.uid == namesake.uid, isOther || o.uid != namesake.uid
		}
	}
	return isSame, isOther
}

func hasSame(a, b credentials.Files, name string) bool {
	return len(a[name]) > 0 && bytes.Equal(bytes.TrimSpace(a[name]), bytes.TrimSpace(b[name]))
}

// isOfCluster is also true of a database that was started empty with the same keys, and of one whose CA has been replaced.
func (c *carrier) isOfCluster(s *survey, keys credentials.Files) bool {
	return hasSame(keys, c.backup.keys, datadir.CAKey) || s.moment.Database != "" && s.moment.Database == c.backup.moment.Database
}

// hearAsides takes the evidence of what earlier restores have replaced.
func (c *carrier) hearAsides(ctx context.Context, dir *datadir.Dir) {
	for _, path := range dir.Asides() {
		aside, err := datadir.Open(path)
		if err != nil {
			c.report.Unread = append(c.report.Unread, path)
			continue
		}
		if s := c.hearDirectory(ctx, aside); s != nil {
			if info, err := os.Stat(path); err == nil {
				s.moment.Clock = info.ModTime().UnixMicro()
			}
		}
		_ = aside.Unlock() // it was only read
	}
}

// hearBackups takes the evidence of the other backups in the directory of the one that is restored, and in any others.
func (c *carrier) hearBackups(ctx context.Context, dirs ...string) {
	dirs = append(dirs, filepath.Dir(c.backup.source))
	if target, err := filepath.EvalSymlinks(c.backup.source); err == nil {
		dirs = append(dirs, filepath.Dir(target))
	}
	for i, dir := range dirs {
		if dir == "" || slices.ContainsFunc(dirs[:i], func(earlier string) bool { return datadir.IsSameFile(dir, earlier) }) {
			continue
		}
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			c.report.Unread = append(c.report.Unread, dir)
		}
		for _, entry := range entries {
			c.hearBackup(ctx, filepath.Join(dir, entry.Name()))
		}
	}
}

func (c *carrier) hearBackup(ctx context.Context, path string) {
	info, err := os.Stat(path)
	isHeard := datadir.IsSameFile(path, c.backup.source) || c.replaced != nil && datadir.IsSameFile(path, c.replaced.source)
	if err != nil || !info.Mode().IsRegular() || isHeard {
		return
	}
	var isTrusted bool
	s, err := surveyFile(ctx, path, c.backup.ciphers, func(s *survey) bool {
		// In a directory such as /tmp, anybody could leave a file that names this database and has a token of their own.
		isTrusted = hasSame(s.keys, c.backup.keys, datadir.CAKey) || c.trustsOwnerOf(info)
		isEarlier := s.moment.Revision < c.backup.moment.Revision && c.backup.hasSeen(s, s.moment.Revision)
		return isTrusted && !isEarlier && (s.moment.Database == "" || c.isOfCluster(s, s.keys))
	})
	isOurs := s != nil && isTrusted && c.isOfCluster(s, s.keys)
	mayBeOurs := s == nil && strings.HasPrefix(filepath.Base(path), shelfPrefix(c.backup.keys[datadir.CACertificate]))
	if err != nil && (isOurs || mayBeOurs) && !strings.Contains(path, draftMark) {
		c.report.Unread = append(c.report.Unread, path)
	}
	if isOurs {
		c.hear(s)
	}
}

// trustsOwnerOf is true of root, of whoever restores, and of the owner of the backup that is restored.
func (c *carrier) trustsOwnerOf(file fs.FileInfo) bool {
	owner := file.Sys().(*syscall.Stat_t).Uid
	restored, err := os.Stat(c.backup.source)
	return owner == 0 || int(owner) == os.Geteuid() || err == nil && owner == restored.Sys().(*syscall.Stat_t).Uid
}

// hearSavedDatastore takes the evidence of a datastore, from the backup that has just been taken of it.
func (c *carrier) hearSavedDatastore(ctx context.Context, path string, ciphers []*sqlstore.Cipher) error {
	s, err := surveyFile(ctx, path, append(ciphers, c.backup.ciphers...), func(*survey) bool { return true })
	if err != nil {
		return fmt.Errorf("reading %s back: %w", path, err)
	}
	if c.isOfCluster(s, s.keys) {
		if c.replaced = s; s.incomplete.Len() > 0 {
			c.report.Unread = append(c.report.Unread, "the datastore")
		}
		c.hear(s)
	}
	return nil
}
