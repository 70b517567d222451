package backup

import (
	"context"
	"errors"
	"iter"
	"os"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// KeyChoice says what a backup does about the encryption key.
type KeyChoice struct {
	// File, if set, has a key that is kept outside. It verifies the Secrets, and is never saved.
	File string
	// LeaveOut saves no key of the data directory's either, and so works when that is lost.
	LeaveOut bool
}

// SealIn returns how the database in a locked directory is encrypted, which is not at all if it is yet to be made.
func SealIn(ctx context.Context, dir *datadir.Dir) (sqlstore.Seal, error) {
	if !dir.Has(datadir.Database) {
		return sqlstore.Seal{}, nil
	}
	db, err := openDatabase(ctx, dir)
	if err != nil {
		return sqlstore.Seal{}, err
	}
	at, err := db.Position(ctx)
	return at.Seal, errors.Join(err, db.Close())
}

// addEncryptionKey leaves out a link, which is another way of keeping the key outside.
func addEncryptionKey(dir *datadir.Dir, keys map[string][]byte) (err error) {
	if info, absent := os.Lstat(dir.Path(datadir.EncryptionKey)); absent == nil && info.Mode().IsRegular() {
		keys[datadir.EncryptionKey], err = dir.Read(datadir.EncryptionKey)
	}
	return err
}

// ownCipher returns nil unless the backup holds the key to its Secrets.
func (h *Header) ownCipher() *sqlstore.Cipher {
	ciphers, _ := keyfile.Parse(h.Keys[datadir.EncryptionKey]) // a bad file has none
	return h.Seal.Among(ciphers)
}

// LacksKey reports whether a server needs a key that is not in the backup.
func (h *Header) LacksKey() bool { return h.Seal.KeyID != "" && h.ownCipher() == nil }

// cipher returns the key to verify a backup with, or nil if there is none at hand.
func (h *Header) cipher(keyFile string) (*sqlstore.Cipher, error) {
	if keyFile != "" && h.LacksKey() {
		return keyfile.Open(keyFile, h.Seal)
	}
	return h.ownCipher(), nil
}

// provingSink fails an export whose key is damaged or gone, or does not open a body, since no restore could use it.
type provingSink struct {
	sqlstore.Sink
	source source
	cipher *sqlstore.Cipher
}

func (s *provingSink) Begin(at sqlstore.Position, records int64) (err error) {
	if s.cipher, err = keyfile.Find(s.source.dir, s.source.key.File, at.Seal); err != nil && !s.source.key.LeaveOut {
		return err
	}
	return s.Sink.Begin(at, records)
}

func (s *provingSink) Add(record *sqlstore.Stored) error {
	if s.cipher != nil {
		if err := s.cipher.Verify(record); err != nil {
			return err
		}
	}
	return s.Sink.Add(record)
}

// positionSink ends an export at its start.
type positionSink struct{ at *sqlstore.Position }

var errHasPosition = errors.New("only the position is wanted")

func (s positionSink) Begin(at sqlstore.Position, _ int64) error {
	*s.at = at
	return errHasPosition
}

func (positionSink) Add(*sqlstore.Stored) error { return errHasPosition }

func (r remote) Position(ctx context.Context) (at sqlstore.Position, err error) {
	if err := r.Export(ctx, positionSink{&at}); !errors.Is(err, errHasPosition) {
		return at, err
	}
	return at, nil
}

func withoutSecrets(records iter.Seq2[*sqlstore.Stored, error]) iter.Seq2[*sqlstore.Stored, error] {
	return func(yield func(*sqlstore.Stored, error) bool) {
		for r, err := range records {
			if (err != nil || r.Resource != "secrets") && !yield(r, err) {
				return
			}
		}
	}
}
