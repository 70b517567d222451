package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/coracle/coracle/server/internal/backup"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/sqlstore"
)

// intoDatastore replaces the cluster in one transaction.
func (j *job) intoDatastore(ctx context.Context) error {
	j.result.NeedsKey = j.fileKeys.ExternalPath != ""
	j.result.KeyFile = j.fileKeys.ExternalPath

	db, err := sqlstore.Connect(ctx, j.Datastore)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }() // whatever was written has been committed
	err = db.Replace(ctx, func(old sqlstore.Contents) (sqlstore.Contents, error) { return j.replace(ctx, old) })
	switch {
	case errors.Is(err, sqlstore.ErrUnknownOutcome):
		return fmt.Errorf("datastore %s: %w; it has either all the old data or all the new, so run the restore again with --force", db, err)
	case err != nil:
		if j.result.OldData != "" {
			_ = os.Remove(j.result.OldData) // the datastore still has it all
		}
		return fmt.Errorf("datastore %s: %w; nothing was changed", db, err)
	}
	return nil
}

// replace runs inside the transaction, and returns what takes the place of the old contents.
func (j *job) replace(ctx context.Context, old sqlstore.Contents) (sqlstore.Contents, error) {
	if !old.ClusterConfig.IsEmpty() || old.At.Revision > 0 {
		if !j.Force {
			return sqlstore.Contents{}, errors.New("it has a cluster: add --force to replace that, and keep a backup of it")
		}
		if err := j.saveOld(ctx, old.ClusterConfig); err != nil {
			return sqlstore.Contents{}, fmt.Errorf("saving the cluster that is there: %w; --save-old FILE names another place for it", err)
		}
	}
	j.merger.AddBackups(ctx)
	at, err := j.merge(ctx, old.At.Revision)
	if err != nil {
		return sqlstore.Contents{}, err
	}
	return j.datastoreContents(at, old.ClusterConfig.Settings)
}

// saveOld takes a backup of the datastore that is about to be replaced, and gives it to the merger.
func (j *job) saveOld(ctx context.Context, config sqlstore.ClusterConfig) error {
	file, err := j.oldDataFile()
	if err != nil {
		return err
	}
	saved, err := backup.Salvage{
		URL: j.Datastore, File: file, Config: config, FileKeys: j.fileKeys, Now: j.Now, Progress: j.Progress,
	}.Run(ctx)
	if err != nil {
		return err
	}
	j.result.OldData = saved.Path
	j.result.NotSaved = saved.Damaged
	return j.merger.AddReplacedDatastore(ctx, saved.Path, saved.DataKey)
}

// oldDataFile returns a free name for the backup of the old datastore.
func (j *job) oldDataFile() (string, error) {
	for n := 1; ; n++ {
		path := cmp.Or(j.SaveOld, filepath.Join(filepath.Dir(j.File), fmt.Sprintf("before-restore-%d.backup", n)))
		switch _, err := os.Lstat(path); {
		case errors.Is(err, fs.ErrNotExist):
			return path, nil
		case err != nil:
			return "", err
		case j.SaveOld != "":
			return "", fmt.Errorf("%s is there already", path)
		}
	}
}

// datastoreContents puts the cluster under a new data key, which is how a server that slept through the restore learns of it.
// A backup of a directory has no shared settings, so the datastore keeps its old ones.
func (j *job) datastoreContents(at sqlstore.Position, oldSettings []byte) (sqlstore.Contents, error) {
	header, records, err := j.contents(at)
	if err != nil {
		return sqlstore.Contents{}, err
	}
	oldKey, err := header.Cipher(j.fileKeys)
	if err != nil {
		return sqlstore.Contents{}, err
	}
	delete(header.Keys, datadir.EncryptionKey)
	if _, err := header.Keys.Identity(); err != nil {
		return sqlstore.Contents{}, err
	}
	config := sqlstore.ClusterConfig{Settings: header.Settings}
	if header.Settings == nil {
		config.Settings = oldSettings
	}
	keys, err := datastore.NewKeys(header.Keys, j.fileKeys, &config)
	if err != nil {
		return sqlstore.Contents{}, err
	}
	at.Seal = keys.Data.Seal(datastore.EncryptedResources(), "")
	return sqlstore.Contents{ClusterConfig: config, At: at, Records: reencrypted(records, at.Seal, keys.Data, oldKey)}, nil
}
