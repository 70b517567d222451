package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"time"

	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// Restore puts a backup into a data directory, or into a datastore if that has a URL.
type Restore struct {
	DataDir, Datastore, File string
	// Force allows a place that has data.
	Force bool
	// KeyFile, if set, opens the Secrets of a backup that lacks their key, and wraps the keys in a datastore.
	KeyFile string
	// WithoutSecrets leaves them out, and so needs no key.
	WithoutSecrets bool
	Now            time.Time
	Progress       Progress
}

// Restored is the outcome of a Restore.
type Restored struct {
	From Header
	// Revision is where the new database starts.
	Revision int64
	// Aside is the directory that has the files which were replaced, if there were any.
	Aside string
	// NeedsKey is set if a server starts only with a key file. That is KeyFile, if it is known.
	NeedsKey bool
	KeyFile  string
}

// Run changes anything only once the whole file has been verified.
func (r Restore) Run(ctx context.Context) (done Restored, err error) {
	if info, err := os.Stat(r.File); err == nil && !info.Mode().IsRegular() {
		return done, fmt.Errorf("%s is not a regular file, which a restore needs because it reads it twice", r.File)
	}
	file, err := os.Open(r.File)
	if err != nil {
		return done, err
	}
	defer func() { _ = file.Close() }() // it was only read
	ring, err := r.verify(ctx, file, &done)
	if err != nil {
		return done, fmt.Errorf("%s: %w; nothing was changed", r.File, err)
	}
	if r.Datastore != "" {
		done.NeedsKey, done.KeyFile = ring.Outside != "", ring.Outside
		return done, r.intoDatastore(ctx, file, ring, &done)
	}
	done.NeedsKey, done.KeyFile = done.From.LacksKey() && !r.WithoutSecrets, cmp.Or(ring.Outside, done.From.OutsideKey())
	return done, r.intoDirectory(ctx, file, ring, &done)
}

// verify also returns the keys that the restore needs from outside the backup.
func (r Restore) verify(ctx context.Context, file io.ReadSeeker, done *Restored) (ring keyfile.Ring, err error) {
	d, err := newDecoder(file)
	if err != nil {
		return ring, err
	}
	h := &d.header
	lacksKey, toDatastore := h.LacksKey() && !r.WithoutSecrets, r.Datastore != ""
	if lacksKey || toDatastore {
		if ring, err = keyfile.Read(r.KeyFile); err != nil {
			return ring, err
		}
	}
	// Only from one directory to another do the Secrets stay under the same key.
	if lacksKey && (toDatastore || h.isWrapped()) {
		if ring = ring.OrLastAt(h.OutsideKey(), cmp.Or(h.WrappedKey.WrappedBy, h.Seal.KeyID)); ring.Outside == "" {
			return ring, fmt.Errorf("it does not hold %s, which this restore needs: name a copy with --encryption-key-file, or add --without-secrets",
				DescribeKey(h.OutsideKey()))
		}
	}
	opening := ring
	if r.WithoutSecrets {
		opening = keyfile.Ring{}
	}
	if _, err = file.Seek(0, io.SeekStart); err == nil {
		done.From, err = verify(ctx, file, opening, r.Progress)
	}
	return ring, err
}

func (r Restore) intoDirectory(ctx context.Context, file io.ReadSeeker, ring keyfile.Ring, done *Restored) (err error) {
	dir, err := datadir.Lock(r.DataDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Unlock()) }()
	if (dir.HasData() || dir.IsHalfReplaced()) && !r.Force {
		return fmt.Errorf("data directory %s has data: add --force to replace that, and keep it aside", r.DataDir)
	}
	if err := dir.Recover(); err != nil {
		return err
	}
	if done.Revision, err = r.revisionAfter(&done.From, highestRevisionIn(ctx, dir)); err != nil {
		return err
	}
	done.Aside, err = dir.Replace(func(fresh *datadir.Dir) error { return r.unpack(ctx, file, ring, fresh, done.Revision) })
	return err
}

func verify(ctx context.Context, from io.Reader, ring keyfile.Ring, progress Progress) (Header, error) {
	d, err := newDecoder(from)
	if err != nil {
		return Header{}, err
	}
	cipher, err := d.header.cipher(ring)
	if err != nil {
		return Header{}, err
	}
	for record, err := range d.records("Verifying", progress) {
		if err == nil && cipher != nil {
			err = cipher.Verify(record)
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return Header{}, err
		}
	}
	if len(d.header.Keys) == 0 {
		return Header{}, errors.New("it holds no keys: take backups with `coracle backup`")
	}
	return d.header, nil
}

// reread returns what is to be restored of a backup that has been verified.
func (r Restore) reread(file io.ReadSeeker) (*Header, iter.Seq2[*sqlstore.Stored, error], error) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, nil, err
	}
	d, err := newDecoder(file)
	if err != nil {
		return nil, nil, err
	}
	records := d.records("Restoring", r.Progress)
	if r.WithoutSecrets {
		records, d.header.Seal, d.header.WrappedKey = withoutSecrets(records), sqlstore.Seal{}, sqlstore.DataKey{}
		delete(d.header.Keys, datadir.EncryptionKey)
	}
	return &d.header, records, nil
}

func (r Restore) unpack(ctx context.Context, file io.ReadSeeker, ring keyfile.Ring, into *datadir.Dir, revision int64) error {
	h, records, err := r.reread(file)
	if err != nil {
		return err
	}
	at := sqlstore.Position{Revision: revision, Uptime: h.position().Uptime, Seal: h.Seal}
	if h.isWrapped() { // a directory has no data key: its Secrets are under the key file's own
		from, err := ring.Unwrap(h.WrappedKey)
		if err != nil {
			return err
		}
		at.Seal = ring.Ciphers[0].Seal(datastore.Encrypted(), ring.Outside)
		records = moved(records, at.Seal, ring.Ciphers[0], from)
	}
	for name, content := range h.Keys {
		err = cmp.Or(err, into.Write(name, content))
	}
	if err == nil {
		err = credentials.Check(into)
	}
	if err == nil {
		err = sqlstore.Import(ctx, into.Path(datadir.Database), at, records)
	}
	if err != nil {
		return fmt.Errorf("unpacking %s into %s: %w; nothing was replaced", r.File, r.DataDir, err)
	}
	return MarkServed(into)
}

func (r Restore) revisionAfter(backup *Header, replaced int64) (int64, error) {
	return revisionAfter(max(backup.Revision, backup.Reserved, replaced), time.UnixMicro(backup.TakenAt), r.Now)
}
