package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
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
	// ReviveRevoked restores the credentials as they were saved, even those that are known to have been revoked since.
	ReviveRevoked bool
	// SaveOld, if set, is the file for the backup of a datastore that is replaced. That is otherwise beside File.
	SaveOld  string
	Now      time.Time
	Progress Progress
}

// Restored is the outcome of a Restore.
type Restored struct {
	From Header
	// Revision is where the new database starts.
	Revision int64
	// Aside has what was replaced, if anything was: a directory with the files, or the backup of a datastore.
	// NotSaved counts the objects that are missing from that backup because they were damaged.
	Aside       string
	NotSaved    int64
	Credentials Credentials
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
	fileKeys, saved, err := r.verify(ctx, file, &done)
	if err != nil {
		return done, fmt.Errorf("%s: %w; nothing was changed", r.File, err)
	}
	c := newCarrier(saved, done.From.Keys, r.Now)
	c.revives = r.ReviveRevoked
	if r.Datastore != "" {
		done.NeedsKey, done.KeyFile = fileKeys.ExternalPath != "", fileKeys.ExternalPath
		return done, r.intoDatastore(ctx, file, fileKeys, c, &done)
	}
	done.NeedsKey, done.KeyFile = done.From.LacksKey() && !r.WithoutSecrets, cmp.Or(fileKeys.ExternalPath, done.From.OutsideKey())
	return done, r.intoDirectory(ctx, file, fileKeys, c, &done)
}

// verify also returns the keys that the restore needs from outside the backup, and a survey of the backup.
func (r Restore) verify(ctx context.Context, file io.ReadSeeker, done *Restored) (fileKeys keyfile.Keys, saved *survey, err error) {
	d, err := newDecoder(file)
	if err != nil {
		return fileKeys, nil, err
	}
	h := &d.header
	lacksKey, toDatastore := h.LacksKey() && !r.WithoutSecrets, r.Datastore != ""
	if lacksKey || toDatastore {
		if fileKeys, err = keyfile.Read(r.KeyFile); err != nil {
			return fileKeys, nil, err
		}
	}
	// Only from one directory to another do the Secrets stay under the same key.
	if lacksKey && (toDatastore || h.isWrapped()) {
		if fileKeys = fileKeys.OrFromOrigin(h.OutsideKey(), cmp.Or(h.WrappedKey.WrappedBy, h.Seal.KeyID)); fileKeys.ExternalPath == "" {
			return fileKeys, nil, fmt.Errorf(
				"it does not hold %s, which this restore needs: name a copy with --encryption-key-file, or add --without-secrets",
				DescribeKey(h.OutsideKey()))
		}
	}
	opening := fileKeys
	if r.WithoutSecrets {
		opening = keyfile.Keys{}
	}
	cipher, err := h.cipher(opening)
	if err != nil {
		return fileKeys, nil, err
	}
	h.unsealCredentials(cipher)
	// The survey can do without the key to the Secrets, but is more exact with it.
	ciphers := fileKeys.OrFromOrigin(h.OutsideKey(), h.Seal.KeyID).Ciphers
	if cipher != nil {
		ciphers = []*sqlstore.Cipher{cipher}
	}
	saved, done.From = surveyOfHeader(r.File, h, ciphers), *h
	return fileKeys, saved, saved.read(ctx, h, d.verified(cipher, r.Progress))
}

func (r Restore) intoDirectory(ctx context.Context, file io.ReadSeeker, fileKeys keyfile.Keys, c *carrier, done *Restored) (err error) {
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
	if dir.HasData() {
		c.replaced = c.hearDirectory(ctx, dir)
	}
	c.hearAsides(ctx, dir)
	c.hearBackups(ctx, diskNotedIn(dir).Dir)
	at, err := r.settle(ctx, file, c, highestRevisionIn(ctx, dir), done)
	if err != nil {
		return err
	}
	done.Aside, err = dir.Replace(func(fresh *datadir.Dir) error { return r.unpack(ctx, file, fileKeys, fresh, c, at) })
	return err
}

func verify(ctx context.Context, from io.Reader, fileKeys keyfile.Keys, progress Progress) (Header, error) {
	d, err := newDecoder(from)
	if err != nil {
		return Header{}, err
	}
	cipher, err := d.header.cipher(fileKeys)
	if err != nil {
		return Header{}, err
	}
	for _, err := range d.verified(cipher, progress) {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return Header{}, err
		}
	}
	return d.header, nil
}

// verified is records that ends without an error only if the backup can be restored. The cipher may be nil.
func (d *decoder) verified(cipher *sqlstore.Cipher, progress Progress) iter.Seq2[*sqlstore.Stored, error] {
	return func(yield func(*sqlstore.Stored, error) bool) {
		for record, err := range d.records("Verifying", progress) {
			if err == nil && cipher != nil {
				err = cipher.Verify(record)
			}
			if !yield(record, err) || err != nil {
				return
			}
		}
		if len(d.header.Keys) == 0 {
			yield(nil, errors.New("it holds no keys: take backups with `coracle backup`"))
		}
	}
}

func rewind(file io.ReadSeeker) (*decoder, error) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	return newDecoder(file)
}

// reread returns what is to be restored of a backup that has been verified.
func (r Restore) reread(file io.ReadSeeker, c *carrier, at sqlstore.Position) (*Header, iter.Seq2[*sqlstore.Stored, error], error) {
	d, err := rewind(file)
	if err != nil {
		return nil, nil, err
	}
	records := c.apply(d.records("Restoring", r.Progress), at.Revision)
	maps.Copy(d.header.Keys, c.keys)
	if r.WithoutSecrets {
		records, d.header.Seal, d.header.WrappedKey = withoutSecrets(records), sqlstore.Seal{}, sqlstore.DataKey{}
		delete(d.header.Keys, datadir.EncryptionKey)
	}
	return &d.header, records, nil
}

func (r Restore) unpack(
	ctx context.Context, file io.ReadSeeker, fileKeys keyfile.Keys, into *datadir.Dir, c *carrier, at sqlstore.Position,
) error {
	h, records, err := r.reread(file, c, at)
	if err != nil {
		return err
	}
	at.Seal = h.Seal
	if h.isWrapped() { // a directory has no data key: its Secrets are under the key file's own
		from, err := fileKeys.Unwrap(h.WrappedKey)
		if err != nil {
			return err
		}
		at.Seal = fileKeys.Ciphers[0].Seal(datastore.Encrypted(), fileKeys.ExternalPath)
		records = moved(records, at.Seal, fileKeys.Ciphers[0], from)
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

// settle returns the position of the new database. The revision of the one that it replaces is given, and the witnesses have been heard.
func (r Restore) settle(
	ctx context.Context, file io.ReadSeeker, c *carrier, replaced int64, done *Restored,
) (at sqlstore.Position, err error) {
	given := max(done.From.Revision, done.From.Reserved, replaced)
	for _, w := range c.witnesses {
		if w.moment.Revision < maxRevision/2 { // more than that is damage
			given = max(given, w.moment.Revision)
		}
	}
	first, err := revisionAfter(given, time.UnixMicro(done.From.TakenAt), r.Now)
	if err != nil {
		return at, err
	}
	d, err := rewind(file)
	if err == nil {
		at, err = c.settle(first, d.records("", silent))
	}
	done.Revision, done.Credentials = at.Revision, c.report
	return at, cmp.Or(err, ctx.Err()) // an interrupt may have cut a witness short
}
