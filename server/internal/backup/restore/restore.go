// Package restore puts a backup into a data directory or a datastore, while no server runs there.
//
// [Run] works in four steps, and reads the file again for each that needs it, so that its memory does not grow with the bodies:
//
//  1. Verify the whole file. Nothing is changed before that has succeeded.
//  2. Have package revocation merge in what has been revoked since the backup.
//  3. Choose a first revision that no client can have seen, so that older watches get 410.
//  4. Replace the data, all or nothing, and keep what was there.
//
// The directory's lock, or the datastore's transaction, keeps servers and other restores out.
package restore

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"time"

	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/backup/revocation"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// Options describe a restore.
type Options struct {
	// File is the backup. It goes into Datastore if that has a URL, and otherwise into DataDir.
	DataDir, Datastore, File string
	// Force allows a destination that has data.
	Force bool
	// KeyFile, if set, decrypts the Secrets of a backup that lacks their key, and wraps the keys in a datastore.
	KeyFile string
	// WithoutSecrets leaves them out, and so needs no key.
	WithoutSecrets bool
	// ReviveRevoked restores the credentials as they were saved, even those that are known to have been revoked since.
	ReviveRevoked bool
	// SaveOld, if set, is the file for the backup of a datastore that is replaced. That is otherwise beside File.
	SaveOld  string
	Now      time.Time
	Progress format.Progress
}

// Result is the outcome of a restore.
type Result struct {
	// From is the header of the backup.
	From format.Header
	// Revision is where the new database starts.
	Revision int64
	// OldData has what was replaced, if anything was: a directory with the files, or the backup of a datastore.
	OldData string
	// NotSaved counts the objects that are missing from that backup because they were damaged.
	NotSaved    int64
	Credentials revocation.Report
	// NeedsKey is set if a server starts only with a key file. That is KeyFile, if it is known.
	NeedsKey bool
	KeyFile  string
}

// job is one restore under way.
type job struct {
	Options
	file io.ReadSeeker
	// fileKeys are the keys that the restore needs from outside the backup, if any.
	fileKeys keyfile.Keys
	merger   *revocation.Merger
	result   Result
}

// Run restores a backup.
func Run(ctx context.Context, options Options) (Result, error) {
	if info, err := os.Stat(options.File); err == nil && !info.Mode().IsRegular() {
		return Result{}, fmt.Errorf("%s is not a regular file, which a restore needs because it reads it twice", options.File)
	}
	file, err := os.Open(options.File)
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = file.Close() }() // it was only read

	j := &job{Options: options, file: file}
	if err := j.verify(ctx); err != nil {
		return Result{}, fmt.Errorf("%s: %w; nothing was changed", j.File, err)
	}
	if j.Datastore != "" {
		err = j.intoDatastore(ctx)
	} else {
		err = j.intoDirectory(ctx)
	}
	return j.result, err
}

// verify reads the whole backup. On the way it finds the keys, and gives the merger the backup's credentials.
func (j *job) verify(ctx context.Context) error {
	reader, err := format.NewReader(j.file)
	if err != nil {
		return err
	}
	header := &reader.Header
	if err := j.readKeyFile(header); err != nil {
		return err
	}
	cipher := header.OwnCipher()
	if !j.WithoutSecrets {
		if cipher, err = header.Cipher(j.fileKeys); err != nil {
			return err
		}
	}
	decryptCredentials(header, cipher)
	j.result.From = *header

	// The merger can do without the key to the Secrets, but is more exact with it.
	ciphers := j.fileKeys.OrFromOrigin(header.ExternalKeyPath(), header.Seal.KeyID).Ciphers
	if cipher != nil {
		ciphers = []*sqlstore.Cipher{cipher}
	}
	j.merger, err = revocation.NewMerger(ctx, revocation.Options{
		Path: j.File, Header: header, Records: reader.VerifiedRecords(cipher, j.Progress), Ciphers: ciphers,
		ReviveRevoked: j.ReviveRevoked, Now: j.Now,
	})
	return err
}

// readKeyFile sets fileKeys, if the restore has a use for them.
func (j *job) readKeyFile(header *format.Header) (err error) {
	lacksKey := header.LacksKey() && !j.WithoutSecrets
	toDatastore := j.Datastore != ""
	if lacksKey || toDatastore {
		if j.fileKeys, err = keyfile.Read(j.KeyFile); err != nil {
			return err
		}
	}
	// Only from one directory to another do the Secrets stay under the same key.
	needsKey := lacksKey && (toDatastore || header.IsWrapped())
	if !needsKey {
		return nil
	}
	j.fileKeys = j.fileKeys.OrFromOrigin(header.ExternalKeyPath(), cmp.Or(header.WrappedKey.WrappedBy, header.Seal.KeyID))
	if j.fileKeys.ExternalPath == "" {
		return fmt.Errorf("it does not hold %s, which this restore needs: name a copy with --encryption-key-file, or add --without-secrets",
			format.DescribeKey(header.ExternalKeyPath()))
	}
	return nil
}

// decryptCredentials is for a backup that was given new credentials, because the key to the cluster's own was missing.
// If that key is here now, it puts the cluster's own back in the header.
func decryptCredentials(header *format.Header, dataKey *sqlstore.Cipher) {
	if dataKey == nil || header.SealedCredentials == nil {
		return
	}
	if keys, err := datastore.KeysUnder(dataKey, sqlstore.ClusterConfig{Credentials: header.SealedCredentials}); err == nil {
		header.Keys = keys.Files
		header.HasNewCredentials = false
	}
}

// merge has the merger decide, once it has been given every other state of the cluster.
// It returns the position of the new database. replacedRevision is that of the old one, or zero.
func (j *job) merge(ctx context.Context, replacedRevision int64) (sqlstore.Position, error) {
	from := &j.result.From
	highest := max(from.Revision, from.Reserved, replacedRevision, j.merger.HighestRevision())
	first, err := revisionAfter(highest, time.UnixMicro(from.TakenAt), j.Now)
	if err != nil {
		return sqlstore.Position{}, err
	}
	reader, err := j.rewind()
	if err != nil {
		return sqlstore.Position{}, err
	}
	at, err := j.merger.Decide(first, reader.Records())
	j.result.Revision = at.Revision
	j.result.Credentials = j.merger.Report()
	return at, cmp.Or(err, ctx.Err()) // after an interrupt, the merger may have read only a part of another state
}

// contents returns the header and the records that are to be restored, with the merger's changes.
func (j *job) contents(at sqlstore.Position) (*format.Header, format.Records, error) {
	reader, err := j.rewind()
	if err != nil {
		return nil, nil, err
	}
	header := &reader.Header
	records := j.merger.Apply(reader.RecordsWithProgress("Restoring", j.Progress), at.Revision)
	maps.Copy(header.Keys, j.merger.Keys())
	if j.WithoutSecrets {
		records = withoutSecrets(records)
		header.Seal = sqlstore.Seal{}
		header.WrappedKey = sqlstore.DataKey{}
		delete(header.Keys, datadir.EncryptionKey)
	}
	return header, records, nil
}

func (j *job) rewind() (*format.Reader, error) {
	if _, err := j.file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	return format.NewReader(j.file)
}
