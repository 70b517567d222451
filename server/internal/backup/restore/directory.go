package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/server/internal/dbfile"
	"github.com/coracle/coracle/sqlstore"
)

func (j *job) intoDirectory(ctx context.Context) (err error) {
	j.result.NeedsKey = j.result.From.LacksKey() && !j.WithoutSecrets
	j.result.KeyFile = cmp.Or(j.fileKeys.ExternalPath, j.result.From.ExternalKeyPath())

	dir, err := datadir.Lock(j.DataDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Unlock()) }()
	if (dir.HasData() || dir.IsHalfReplaced()) && !j.Force {
		return fmt.Errorf("data directory %s has data: add --force to replace that, and keep it aside", j.DataDir)
	}
	if err := dir.Recover(); err != nil {
		return err
	}
	j.merger.AddDataDir(ctx, dir)
	j.merger.AddBackups(ctx, dir.BackupLocation().Dir)
	at, err := j.merge(ctx, highestRevisionIn(ctx, dir))
	if err != nil {
		return err
	}
	j.result.OldData, err = dir.Replace(func(staged *datadir.Dir) error { return j.unpack(ctx, staged, at) })
	return err
}

// unpack makes the keys and the database in an empty directory.
func (j *job) unpack(ctx context.Context, into *datadir.Dir, at sqlstore.Position) error {
	header, records, err := j.contents(at)
	if err != nil {
		return err
	}
	at.Seal = header.Seal
	if header.IsWrapped() { // a directory has no data key: its Secrets are directly under the key file's key
		dataKey, err := j.fileKeys.Unwrap(header.WrappedKey)
		if err != nil {
			return err
		}
		fileKey := j.fileKeys.Ciphers[0]
		at.Seal = fileKey.Seal(datastore.EncryptedResources(), j.fileKeys.ExternalPath)
		records = reencrypted(records, at.Seal, fileKey, dataKey)
	}
	if err := writeFiles(ctx, into, header.Keys, at, records); err != nil {
		return fmt.Errorf("unpacking %s into %s: %w; nothing was replaced", j.File, j.DataDir, err)
	}
	return dbfile.MarkServed(into)
}

func writeFiles(ctx context.Context, into *datadir.Dir, keys credentials.Files, at sqlstore.Position, records format.Records) error {
	for name, content := range keys {
		if err := into.Write(name, content); err != nil {
			return err
		}
	}
	if err := credentials.Check(into); err != nil {
		return err
	}
	return sqlstore.Import(ctx, into.Path(datadir.Database), at, records)
}
