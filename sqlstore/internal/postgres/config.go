package postgres

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"sync"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
)

// ClusterConfig is what the servers on one database share beside objects: keys and settings. The store gives it no meaning.
// It is the one row of the table named common.
type ClusterConfig struct {
	DataKey               record.DataKey
	Credentials, Settings []byte
}

// IsEmpty reports whether no cluster has been created.
func (c *ClusterConfig) IsEmpty() bool { return len(c.DataKey.Key) == 0 && len(c.Credentials) == 0 }

// readConfig also returns a stamp that changes with the config. It is zero if that has never been set.
func readConfig(db backend.Conn) (c ClusterConfig, stamp int64, err error) {
	const query = `
		SELECT common_stamp, ifnull(data_key, ''), ifnull(wrapped_by, ''), ifnull(origin, ''),
			ifnull(credentials, ''), ifnull(settings, '')
		FROM state LEFT JOIN common ON TRUE`
	err = db.Row(query).Scan(&stamp, &c.DataKey.Key, &c.DataKey.WrappedBy, &c.DataKey.Origin, &c.Credentials, &c.Settings)
	return c, stamp, err
}

// readSoundConfig fails for keys that have gone, but not for those that are yet to be made.
func readSoundConfig(db backend.Conn) (ClusterConfig, error) {
	c, stamp, err := readConfig(db)
	if err == nil && c.IsEmpty() && stamp != 0 {
		return c, record.Damage("the stored keys are gone")
	}
	return c, err
}

// ReadConfig returns an empty config for a database in which no cluster has been created, and damage if the keys have gone.
func ReadConfig(ctx context.Context, pool *backend.Pool) (config ClusterConfig, err error) {
	err = pool.Use(ctx, func(db backend.Conn) (err error) {
		config, err = readSoundConfig(db)
		return err
	})
	return config, err
}

// writeConfig stamps at random, since a counter could repeat itself in a database that has lost commits.
func writeConfig(db backend.Conn, c ClusterConfig) error {
	const insert = `INSERT INTO common (data_key, wrapped_by, origin, credentials, settings) VALUES (?, ?, ?, ?, ?)`
	return cmp.Or(
		db.Queue(`DELETE FROM common`),
		db.Queue(insert, string(c.DataKey.Key), c.DataKey.WrappedBy, c.DataKey.Origin, string(c.Credentials), string(c.Settings)),
		db.Queue(`UPDATE state SET common_stamp = ?`, 1+rand.Int64N(math.MaxInt64)),
	)
}

// FollowConfig passes the ClusterConfig to apply now, and again after each change, before a Sync returns or a write is made.
// For as long as apply fails, so do those.
func (d *Database) FollowConfig(ctx context.Context, apply func(ClusterConfig) error) error {
	d.coordinator.config.start(apply)
	return d.coordinator.Sync(ctx)
}

type configFollower struct {
	mu    sync.Mutex
	apply func(ClusterConfig) error
	stamp int64 // of what was last applied
}

func (f *configFollower) start(apply func(ClusterConfig) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.apply = apply
	f.stamp = -1
}

// catchUp reads under the mutex, so that an older config is never applied after a newer one.
func (f *configFollower) catchUp(db *conn, seenStamp int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.apply == nil || seenStamp == f.stamp {
		return nil
	}
	config, stamp, err := readConfig(db)
	if err != nil {
		return err
	}
	if standby := &db.client.standby; standby.isConfigured.Load() && stamp != standby.safeStamp.Load() {
		return errNotReplicated
	}
	if err := f.apply(config); err != nil {
		return err
	}
	f.stamp = stamp
	return nil
}
