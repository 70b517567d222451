package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// Saved is the outcome of a backup.
type Saved struct {
	Header
	// HasNewCredentials is set if the cluster's own were lost with its encryption key.
	HasNewCredentials bool
}

// SaveDatastore is Save for a datastore. It asks no server.
func SaveDatastore(ctx context.Context, url string, key KeyChoice, file string, now time.Time, progress Progress) (saved Saved, err error) {
	path, err := resolveTarget(nil, file)
	if err != nil {
		return saved, err
	}
	err = datastore.Use(ctx, url, key.File, func(cluster datastore.Cluster) error {
		keys, err := cluster.Keys(ctx)
		if saved.HasNewCredentials = key.LeaveOut && key.File == "" && errors.Is(err, sqlstore.ErrWrongKey); err != nil && !saved.HasNewCredentials {
			return err
		}
		from := source{db: cluster, keys: sharedKeys{read: cluster.Common, data: keys.Data, leaveOut: key.LeaveOut}}
		saved.Header, err = from.save(ctx, path, now, progress)
		return err
	})
	return saved, ExplainDamage(err, "")
}

// CheckDatastore is Check for a datastore.
func CheckDatastore(ctx context.Context, url, keyFile string) (checked Checked, err error) {
	err = datastore.Use(ctx, url, keyFile, func(cluster datastore.Cluster) error {
		common, err := cluster.Common(ctx)
		if err != nil {
			return err
		}
		keys, err := datastore.OpenKeys(common, cluster.Ring)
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
func (r Restore) intoDatastore(ctx context.Context, file io.ReadSeeker, ring keyfile.Ring, done *Restored) error {
	db, err := sqlstore.Connect(ctx, r.Datastore)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }() // whatever was written has been committed
	err = db.Replace(ctx, func(old sqlstore.Contents) (with sqlstore.Contents, err error) {
		if (!old.Common.IsEmpty() || old.At.Revision > 0) && !r.Force {
			return with, errors.New("it has a cluster: take a backup of that, and add --force to delete it")
		}
		if done.Revision, err = r.revisionAfter(&done.From, old.At.Revision); err != nil {
			return with, err
		}
		return r.replacement(file, ring, old.Common.Settings, done.Revision)
	})
	switch {
	case errors.Is(err, sqlstore.ErrUnknownOutcome):
		return fmt.Errorf("datastore %s: %w; it has either all the old data or all the new, so run the restore again with --force", db, err)
	case err != nil:
		return fmt.Errorf("datastore %s: %w; nothing was changed", db, err)
	}
	return nil
}

func (r Restore) replacement(file io.ReadSeeker, ring keyfile.Ring, settings []byte, revision int64) (with sqlstore.Contents, err error) {
	h, records, err := r.reread(file)
	if err != nil {
		return with, err
	}
	from, err := h.cipher(ring)
	if err != nil {
		return with, err
	}
	delete(h.Keys, datadir.EncryptionKey)
	if _, err := h.Keys.Identity(); err != nil {
		return with, err
	}
	if with.Common.Settings = h.Settings; h.Settings == nil {
		with.Common.Settings = settings
	}
	keys, err := datastore.NewKeys(h.Keys, ring, &with.Common)
	if err != nil {
		return with, err
	}
	with.At = sqlstore.Position{Revision: revision, Uptime: h.position().Uptime, Seal: keys.Data.Seal(datastore.Encrypted(), "")}
	with.Records = moved(records, with.At.Seal, keys.Data, from)
	return with, nil
}
