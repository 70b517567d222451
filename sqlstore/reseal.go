package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// seal reads every released format.
func (db session) seal() (seal Seal, err error) {
	hasSeal, err := db.hasColumn("state", "sealed")
	if hasSeal {
		err = db.row(`SELECT sealed, key_id, key_origin FROM state`).Scan(&seal.Resources, &seal.KeyID, &seal.Origin)
	}
	return seal, err
}

func (db session) setSeal(seal Seal) error {
	return db.send(`UPDATE state SET sealed = ?, key_id = ?, key_origin = ?`, seal.Resources, seal.KeyID, seal.Origin)
}

// reseal brings every version in the log under the wanted encryption. It is one transaction, so that one key always opens all.
func (db session) reseal(wanted Encryption) error {
	var to Seal
	if len(wanted.Resources) > 0 {
		if len(wanted.Ciphers) == 0 {
			return errors.New("the resources to encrypt have no key")
		}
		to = Seal{spaced(slices.Sorted(slices.Values(wanted.Resources))), wanted.Ciphers[0].id, wanted.Origin}
	}
	from, err := db.seal()
	if err != nil || from == to {
		return err
	}
	if from.KeyID != "" && from.Among(wanted.Ciphers) == nil {
		return fmt.Errorf("it is encrypted under key %s, which was not given", from.KeyID)
	}
	if from.KeyID == to.KeyID && from.Resources == to.Resources {
		return db.setSeal(to)
	}
	for after := int64(0); ; {
		page, err := db.logRowsAfter(after, `instr(?, ' ' || resource || ' ') > 0 AND body IS NOT NULL`, from.Resources+to.Resources)
		if err != nil {
			return err
		} else if len(page) == 0 {
			break
		}
		for _, r := range page {
			if err := db.rewrite(r, from, to, wanted.Ciphers); err != nil {
				return err
			}
			after = r.Revision
		}
	}
	if db.link == nil {
		if err := db.send(`UPDATE state SET has_remnants = EXISTS (SELECT 1 FROM sqlite_sequence WHERE seq > 0)`); err != nil {
			return err
		}
	}
	return db.setSeal(to)
}

// rewrite gives a damaged version no new checksum, which would make it look sound.
func (db session) rewrite(r logRow, from, to Seal, ciphers []*Cipher) (err error) {
	if r.verify(from, ciphers) != nil {
		return db.send(`UPDATE log SET body = ? WHERE revision = ?`, []byte("damaged"), r.Revision) // it may be under no key
	}
	if from.Covers(r.Resource) {
		if r.Body, err = from.Among(ciphers).open(&r.Record); err != nil {
			return err
		}
	}
	if to.Covers(r.Resource) {
		r.Body = ciphers[0].seal(&r.Record)
	}
	if err := db.send(`UPDATE log SET encoding = ?, body = ? WHERE revision = ?`, to.encodingOf(r.Resource), r.Body, r.Revision); err != nil {
		return err
	}
	return db.setChecksum(&r)
}

// dropRemnants swaps the file for a copy of its rows, if a reseal has asked for that. Nothing less will do: SQLite leaves
// old bytes in free pages and in the gaps of any page that it uses again. After an error the store is closed.
func (s *Store) dropRemnants(ctx context.Context) error {
	if s.options.Path == "" {
		return nil
	}
	var isDue bool
	path, err := filepath.EvalSymlinks(s.options.Path)
	if err == nil {
		err = s.writer.use(ctx, func(db session) error { return db.row(`SELECT has_remnants FROM state`).Scan(&isDue) })
	}
	if err != nil {
		return errors.Join(err, s.Close())
	} else if !isDue {
		return nil
	}
	draft := path + ".new"
	if err := s.copyTo(ctx, draft); err != nil { // a full disk must not stop the start
		s.options.Logger.Warn("the database may hold remnants from before its present key; the next start tries again to clear them",
			"database", s.options.Path, "error", errors.Join(err, os.RemoveAll(draft)))
		return nil
	}
	if err := s.Close(); err != nil {
		return err
	}
	// The old WAL must be gone for good before it could meet the new file.
	if err := errors.Join(os.RemoveAll(path+"-wal"), syncPath(filepath.Dir(path))); err != nil {
		return err
	}
	if err := errors.Join(os.Rename(draft, path), syncPath(filepath.Dir(path))); err != nil {
		return err
	}
	return s.connect(ctx)
}

// copyTo leaves the database whole without its WAL, and a synced copy at draft.
func (s *Store) copyTo(ctx context.Context, draft string) error {
	draft, err := filepath.Abs(draft)
	if err == nil {
		err = startDraft(draft)
	}
	if err != nil {
		return err
	}
	err = s.writer.use(ctx, func(db session) error {
		if err := errors.Join(releaseWAL(db), emptyWAL(db)); err != nil {
			return err
		}
		_, err := db.conn.ExecContext(ctx, `VACUUM INTO ?`, fileURI(draft, "mode=rw"))
		return err
	})
	if err != nil {
		return err
	}
	p, err := openPool(ctx, fileURI(draft, "mode=rw"), `PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF;`, 1)
	if err != nil {
		return err
	}
	err = p.use(ctx, func(db session) error {
		if err := db.exec(`UPDATE state SET has_remnants = 0, file_id = '', wal_id = ''`); err != nil {
			return err
		}
		return db.row(`PRAGMA journal_mode = WAL`).Scan(new(string))
	})
	return errors.Join(err, p.close(), syncPath(draft))
}
