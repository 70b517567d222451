package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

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

// ownCipher returns nil unless the backup holds the key to its Secrets.
func (h *Header) ownCipher() *sqlstore.Cipher {
	ciphers, _ := keyfile.Parse(h.Keys[datadir.EncryptionKey]) // a bad file has none
	return h.Seal.Among(ciphers)
}

// LacksKey reports whether a server needs a key that is not in the backup.
func (h *Header) LacksKey() bool { return h.Seal.KeyID != "" && h.ownCipher() == nil }

// OutsideKey returns the file in which the key that the backup lacks last was, if that is known.
func (h *Header) OutsideKey() string { return cmp.Or(h.WrappedKey.Origin, h.Seal.Origin) }

// DescribeKey names a key whose file may be unknown.
func DescribeKey(file string) string {
	if file == "" {
		return "the encryption key"
	}
	return fmt.Sprintf("the encryption key %q", file)
}

func (h *Header) isWrapped() bool { return h.WrappedKey.WrappedBy != "" }

// cipher returns the key to a backup's Secrets, or nil if the backup lacks that and the fileKeys is empty.
func (h *Header) cipher(fileKeys keyfile.Keys) (*sqlstore.Cipher, error) {
	switch {
	case !h.LacksKey() || len(fileKeys.Ciphers) == 0:
		return h.ownCipher(), nil
	case h.isWrapped():
		return fileKeys.Unwrap(h.WrappedKey)
	}
	return fileKeys.Open(h.Seal)
}

// provingSink fails an export whose key is damaged or gone, or does not open a body, since no restore could use it.
type provingSink struct {
	sqlstore.Sink
	keys   keeper
	cipher *sqlstore.Cipher
}

func (s *provingSink) Begin(at sqlstore.Position, records int64) (err error) {
	if s.cipher, err = s.keys.cipher(at.Seal); err != nil {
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

// moved takes the records that a seal covers from one key to another.
func moved(records iter.Seq2[*sqlstore.Stored, error], seal sqlstore.Seal, to, from *sqlstore.Cipher) iter.Seq2[*sqlstore.Stored, error] {
	return func(yield func(*sqlstore.Stored, error) bool) {
		for r, err := range records {
			if err == nil && seal.Covers(r.Resource) {
				err = r.MoveTo(to, from)
			}
			if !yield(r, err) {
				return
			}
		}
	}
}
