package backup

import (
	"context"
	"errors"
	"time"

	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/damage"
	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/sqlstore"
)

// SaveDatastore is Save for a datastore. It asks no server.
func SaveDatastore(
	ctx context.Context, url string, key KeyOptions, file string, now time.Time, progress format.Progress,
) (saved format.Header, err error) {
	path, err := resolveTarget(nil, file)
	if err != nil {
		return saved, err
	}
	err = datastore.Use(ctx, url, key.File, func(cluster datastore.Cluster) error {
		keys, err := cluster.Keys(ctx)
		isKeyLost := key.Omit && key.File == "" && errors.Is(err, sqlstore.ErrWrongKey)
		if err != nil && !isKeyLost {
			return err
		}
		from := source{db: cluster, keys: datastoreKeys{read: cluster.ClusterConfig, data: keys.Data, omit: key.Omit}}
		saved, err = from.save(ctx, path, now, progress)
		return err
	})
	return saved, damage.Explain(err, "")
}

// CheckDatastore is Check for a datastore.
func CheckDatastore(ctx context.Context, url, keyFile string) (result CheckResult, err error) {
	err = datastore.Use(ctx, url, keyFile, func(cluster datastore.Cluster) error {
		config, err := cluster.ClusterConfig(ctx)
		if err != nil {
			return err
		}
		keys, err := datastore.OpenKeys(config, cluster.FileKeys)
		if keyFile == "" && errors.Is(err, sqlstore.ErrWrongKey) {
			result.MissingKeyPath = config.DataKey.Origin
			return cluster.Check(ctx)
		} else if err != nil {
			return err
		}
		at, err := cluster.Position(ctx)
		if err != nil {
			return err
		}
		_, sealErr := datastoreKeys{data: keys.Data}.cipher(at.Seal)
		_, identityErr := keys.Files.Identity()
		cluster.VerifyWith(keys.Data)
		return errors.Join(sealErr, identityErr, cluster.Check(ctx))
	})
	return result, damage.Explain(err, "")
}
