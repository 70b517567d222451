package revocation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/sqlstore"
)

// newBackupState returns the state of a backup as far as its header tells. read adds the objects.
func newBackupState(path string, h *format.Header, ciphers []*sqlstore.Cipher) *state {
	if own := h.OwnCipher(); own != nil {
		ciphers = append([]*sqlstore.Cipher{own}, ciphers...)
	}
	s := newState(path, ciphers)
	number, _ := format.ParseScheduledName(filepath.Base(path))
	s.asOf = ledger.Moment{Database: h.Database, Revision: h.Revision, Number: number, Clock: h.TakenAt}
	s.uptime = h.Position().Uptime
	s.restores.Gaps = slices.Clone(h.Gaps)
	if _, err := h.Keys.Identity(); err == nil && !h.HasNewCredentials {
		s.keys = h.Keys
	}
	s.incomplete.Insert(credentialResources()...)
	return s
}

// read goes on until the records end or fail. They are in order, so what comes before a failure is complete.
func (s *state) read(ctx context.Context, h *format.Header, records format.Records) (failure error) {
	var reached string
	for r, err := range records {
		failure = errors.Join(err, ctx.Err())
		if failure != nil {
			break
		}
		s.add(r)
		reached = r.Resource
	}
	for _, resource := range credentialResources() {
		if (failure == nil || resource < reached) && !slices.Contains(h.Incomplete, resource) {
			s.incomplete.Delete(resource)
		}
	}
	return failure
}

// readBackupState reads a backup's header, and its objects too if wantsObjects says so.
// It returns nil for a file that is no backup. With any other error, the state has what could be read.
func readBackupState(ctx context.Context, path string, ciphers []*sqlstore.Cipher, wantsObjects func(*state) bool) (s *state, err error) {
	err = format.ReadFile(path, func(reader *format.Reader) error {
		s = newBackupState(path, &reader.Header, ciphers)
		if !wantsObjects(s) {
			return nil
		}
		return s.read(ctx, &reader.Header, reader.Records())
	})
	return s, err
}

// AddDataDir adds the data directory that the restore replaces, and what earlier restores have replaced in it.
func (m *Merger) AddDataDir(ctx context.Context, dir *datadir.Dir) {
	if dir.HasData() {
		m.replaced = m.addDirectory(ctx, dir)
	}
	m.addOldDataDirs(ctx, dir)
}

// addDirectory adds the state of a data directory, however damaged. It returns nil for one of another cluster.
func (m *Merger) addDirectory(ctx context.Context, dir *datadir.Dir) *state {
	ciphers := m.backup.ciphers
	if key, err := dir.Read(datadir.EncryptionKey); err == nil {
		own, _ := keyfile.Parse(key) // a bad file has none
		ciphers = append(own, ciphers...)
	}
	s := newState(dir.Path(""), ciphers)
	found, err := sqlstore.SalvageFile(ctx, dir.Path(datadir.Database), credentialResources(), func(r *sqlstore.Stored) error {
		s.add(r)
		return nil
	})
	s.incomplete.Insert(found.Incomplete...)
	if err != nil {
		s.incomplete.Insert(credentialResources()...)
	}
	s.asOf.Revision = found.At.Revision
	s.asOf.Clock = m.now.UnixMicro()
	s.uptime = found.At.Uptime
	files := credentials.Files{}
	for _, name := range append(datadir.KeyFiles(), datadir.Kubeconfig) {
		files[name], _ = dir.Read(name) // what is missing counts as damaged
	}
	hasSameCA := hasSame(files, m.backup.keys, datadir.CAKey) || hasSame(files, m.backup.keys, datadir.CACertificate)
	if s.asOf.Database == "" { // the object that identifies it is among the damage
		if isSame, isOther := s.compareUIDs(m.backup); isSame || hasSameCA && !isOther {
			s.asOf.Database = m.backup.asOf.Database
		}
	}
	if !hasSameCA && !m.isSameCluster(s, files) {
		return nil
	}
	s.keys = repairKeys(files, m.backup.keys)
	s.isDamaged = s.incomplete.Len() > 0 || found.HasLostWrites
	if s.isDamaged {
		m.addUnread(dir.Path(datadir.Database))
	}
	m.addState(s)
	return s
}

// compareUIDs reports whether two states have an object with the same UID, and one with the same name and another UID.
func (s *state) compareUIDs(other *state) (isSame, isOther bool) {
	for key, o := range s.objects {
		if namesake := other.objects[key]; namesake != nil && o.uid != "" && namesake.uid != "" {
			isSame = isSame || o.uid == namesake.uid
			isOther = isOther || o.uid != namesake.uid
		}
	}
	return isSame, isOther
}

func hasSame(a, b credentials.Files, name string) bool {
	return len(a[name]) > 0 && bytes.Equal(bytes.TrimSpace(a[name]), bytes.TrimSpace(b[name]))
}

// isSameCluster is also true of a database that was started empty with the same keys, and of one whose CA has been replaced.
func (m *Merger) isSameCluster(s *state, keys credentials.Files) bool {
	return hasSame(keys, m.backup.keys, datadir.CAKey) || s.asOf.Database != "" && s.asOf.Database == m.backup.asOf.Database
}

// addOldDataDirs adds what earlier restores have replaced.
func (m *Merger) addOldDataDirs(ctx context.Context, dir *datadir.Dir) {
	for _, path := range dir.OldDataDirs() {
		oldDir, err := datadir.Open(path)
		if err != nil {
			m.addUnread(path)
			continue
		}
		if s := m.addDirectory(ctx, oldDir); s != nil {
			if info, err := os.Stat(path); err == nil {
				s.asOf.Clock = info.ModTime().UnixMicro()
			}
		}
		_ = oldDir.Unlock() // it was only read
	}
}

// AddBackups adds the other backups in the directory of the one that is restored, and in any others.
func (m *Merger) AddBackups(ctx context.Context, dirs ...string) {
	dirs = append(dirs, filepath.Dir(m.backup.source))
	if target, err := filepath.EvalSymlinks(m.backup.source); err == nil {
		dirs = append(dirs, filepath.Dir(target))
	}
	for i, dir := range dirs {
		if dir == "" || slices.ContainsFunc(dirs[:i], func(earlier string) bool { return datadir.IsSameFile(dir, earlier) }) {
			continue
		}
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			m.addUnread(dir)
		}
		for _, entry := range entries {
			m.addBackup(ctx, filepath.Join(dir, entry.Name()))
		}
	}
}

func (m *Merger) addBackup(ctx context.Context, path string) {
	info, err := os.Stat(path)
	isAdded := datadir.IsSameFile(path, m.backup.source) || m.replaced != nil && datadir.IsSameFile(path, m.replaced.source)
	if err != nil || !info.Mode().IsRegular() || isAdded {
		return
	}
	var isTrusted bool
	s, err := readBackupState(ctx, path, m.backup.ciphers, func(s *state) bool {
		// In a directory such as /tmp, anybody could leave a file that names this database and has a token of their own.
		isTrusted = hasSame(s.keys, m.backup.keys, datadir.CAKey) || m.trustsOwnerOf(info)
		isEarlier := s.asOf.Revision < m.backup.asOf.Revision && m.backup.includes(s, s.asOf.Revision)
		return isTrusted && !isEarlier && (s.asOf.Database == "" || m.isSameCluster(s, s.keys))
	})
	isOurs := s != nil && isTrusted && m.isSameCluster(s, s.keys)
	mayBeOurs := s == nil && strings.HasPrefix(filepath.Base(path), format.ScheduledPrefix(m.backup.keys[datadir.CACertificate]))
	if err != nil && (isOurs || mayBeOurs) && !strings.Contains(path, format.TempInfix) {
		m.addUnread(path)
	}
	if isOurs {
		m.addState(s)
	}
}

// trustsOwnerOf is true of root, of whoever restores, and of the owner of the backup that is restored.
func (m *Merger) trustsOwnerOf(file fs.FileInfo) bool {
	owner := file.Sys().(*syscall.Stat_t).Uid
	restored, err := os.Stat(m.backup.source)
	return owner == 0 || int(owner) == os.Geteuid() || err == nil && owner == restored.Sys().(*syscall.Stat_t).Uid
}

// AddReplacedDatastore adds the datastore that the restore replaces, from the backup that has just been taken of it.
// dataKey is nil if it is lost.
func (m *Merger) AddReplacedDatastore(ctx context.Context, path string, dataKey *sqlstore.Cipher) error {
	ciphers := m.backup.ciphers
	if dataKey != nil {
		ciphers = append([]*sqlstore.Cipher{dataKey}, ciphers...)
	}
	s, err := readBackupState(ctx, path, ciphers, func(*state) bool { return true })
	if err != nil {
		return fmt.Errorf("reading %s back: %w", path, err)
	}
	if m.isSameCluster(s, s.keys) {
		m.replaced = s
		if s.incomplete.Len() > 0 {
			m.addUnread("the datastore")
		}
		m.addState(s)
	}
	return nil
}
