package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// Saved is the outcome of a backup.
type Saved struct{ Header }

// SaveDatastore is Save for a datastore. It asks no server.
func SaveDatastore(ctx context.Context, url string, key KeyChoice, file string, now time.Time, progress Progress) (saved Saved, err error) {
	path, err := resolveTarget(nil, file)
	if err != nil {
		return saved, err
	}
	err = datastore.Use(ctx, url, key.File, func(cluster datastore.Cluster) error {
		keys, err := cluster.Keys(ctx)
		if isLost := key.LeaveOut && key.File == "" && errors.Is(err, sqlstore.ErrWrongKey); err != nil && !isLost {
			return err
		}
		from := source{db: cluster, keys: sharedKeys{read: cluster.ClusterConfig, data: keys.Data, leaveOut: key.LeaveOut}}
		saved.Header, err = from.save(ctx, path, now, progress)
		return err
	})
	return saved, ExplainDamage(err, "")
}

// CheckDatastore is Check for a datastore.
func CheckDatastore(ctx context.Context, url, keyFile string) (checked Checked, err error) {
	err = datastore.Use(ctx, url, keyFile, func(cluster datastore.Cluster) error {
		common, err := cluster.ClusterConfig(ctx)
		if err != nil {
			return err
		}
		keys, err := datastore.OpenKeys(common, cluster.FileKeys)
		if keyFile == "" && errors.Is(err, sqlstore.ErrWrongKey) {
			checked.AbsentKey = common.DataKey.Origin
			return cluster.Check(ctx)
		} else if err != nil {
			return err
		}
		at, err := cluster.Position(ctx)
		if err != nil {
			return err
		}
		_, sealErr := sharedKeys{data: keys.Data}.cipher(at.Seal)
		_, identityErr := keys.Files.Identity()
		cluster.VerifyWith(keys.Data)
		return errors.Join(sealErr, identityErr, cluster.Check(ctx))
	})
	return checked, ExplainDamage(err, "")
}

// intoDatastore puts the cluster under a new data key, which is how a server that slept through the restore learns of it.
func (r Restore) intoDatastore(ctx context.Context, file io.ReadSeeker, fileKeys keyfile.Keys, c *carrier, done *Restored) error {
	db, err := sqlstore.Connect(ctx, r.Datastore)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }() // whatever was written has been committed
	err = db.Replace(ctx, func(old sqlstore.Contents) (with sqlstore.Contents, err error) {
		if !old.ClusterConfig.IsEmpty() || old.At.Revision > 0 {
			if !r.Force {
				return with, errors.New("it has a cluster: add --force to replace that, and keep a backup of it")
			}
			if err := r.saveOld(ctx, old.ClusterConfig, fileKeys, c, done); err != nil {
				return with, fmt.Errorf("saving the cluster that is there: %w; --save-old FILE names another place for it", err)
			}
		}
		c.hearBackups(ctx)
		at, err := r.settle(ctx, file, c, old.At.Revision, done)
		if err != nil {
			return with, err
		}
		return r.replacement(file, fileKeys, old.ClusterConfig.Settings, c, at)
	})
	switch {
	case errors.Is(err, sqlstore.ErrUnknownOutcome):
		return fmt.Errorf("datastore %s: %w; it has either all the old data or all the new, so run the restore again with --force", db, err)
	case err != nil:
		if done.Aside != "" {
			_ = os.Remove(done.Aside) // the datastore still has it all
		}
		return fmt.Errorf("datastore %s: %w; nothing was changed", db, err)
	}
	return nil
}

func (r Restore) replacement(
	file io.ReadSeeker, fileKeys keyfile.Keys, settings []byte, c *carrier, at sqlstore.Position,
) (with sqlstore.Contents, err error) {
	h, records, err := r.reread(file, c, at)
	if err != nil {
		return with, err
	}
	from, err := h.cipher(fileKeys)
	if err != nil {
		return with, err
	}
	delete(h.Keys, datadir.EncryptionKey)
	if _, err := h.Keys.Identity(); err != nil {
		return with, err
	}
	if with.ClusterConfig.Settings = h.Settings; h.Settings == nil {
		with.ClusterConfig.Settings = settings
	}
	keys, err := datastore.NewKeys(h.Keys, fileKeys, &with.ClusterConfig)
	if err != nil {
		return with, err
	}
	with.At = at
	with.At.Seal = keys.Data.Seal(datastore.Encrypted(), "")
	with.Records = moved(records, with.At.Seal, keys.Data, from)
	return with, nil
}
