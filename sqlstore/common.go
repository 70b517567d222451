package sqlstore

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"sync"
)

// Config is what the servers on one PostgreSQL database hold in common beside objects. The store gives it no meaning.
type ClusterConfig struct {
	DataKey               DataKey
	Credentials, Settings []byte
}

// IsEmpty reports whether no cluster has been founded.
func (c *ClusterConfig) IsEmpty() bool { return len(c.DataKey.Key) == 0 && len(c.Credentials) == 0 }

func (db session) common() (c ClusterConfig, stamp int64, err error) {
	const query = `
		SELECT common_stamp, ifnull(data_key, ''), ifnull(wrapped_by, ''), ifnull(origin, ''), ifnull(credentials, ''), ifnull(settings, '')
		FROM state LEFT JOIN common ON TRUE`
	err = db.row(query).Scan(&stamp, &c.DataKey.Key, &c.DataKey.WrappedBy, &c.DataKey.Origin, &c.Credentials, &c.Settings)
	return c, stamp, err
}

// soundCommon tells keys that have gone from those that are yet to be made.
func (db session) soundCommon() (ClusterConfig, error) {
	c, stamp, err := db.common()
	if err == nil && c.IsEmpty() && stamp != 0 {
		err = damage("the stored keys are gone")
	}
	return c, err
}

// setCommon stamps at random, since a counter could repeat itself in a database that has lost commits.
func (db session) setCommon(c ClusterConfig) error {
	const insert = `INSERT INTO common (data_key, wrapped_by, origin, credentials, settings) VALUES (?, ?, ?, ?, ?)`
	return cmp.Or(
		db.send(`DELETE FROM common`),
		db.send(insert, string(c.DataKey.Key), c.DataKey.WrappedBy, c.DataKey.Origin, string(c.Credentials), string(c.Settings)),
		db.send(`UPDATE state SET common_stamp = ?`, 1+rand.Int64N(math.MaxInt64)),
	)
}

func (p *pool) common(ctx context.Context) (c ClusterConfig, err error) {
	err = p.use(ctx, func(db session) (err error) {
		c, err = db.soundCommon()
		return err
	})
	return c, err
}

// Config reads that of a shared store.
func (v Cluster) Config(ctx context.Context) (ClusterConfig, error) {
	s := v.store
	return s.readers.common(ctx)
}

// FollowConfig shows take the ClusterConfig of a shared store now, and again after each change, before a Sync returns or a write is made.
// For as long as take fails, so do those.
func (v Cluster) FollowConfig(ctx context.Context, take func(ClusterConfig) error) error {
	s := v.store
	f := &s.sharing.common
	f.mu.Lock()
	f.take, f.stamp = take, -1
	f.mu.Unlock()
	return s.Sync(ctx)
}

type commonFollower struct {
	mu    sync.Mutex
	take  func(ClusterConfig) error
	stamp int64 // of what was last taken
}

// catchUp reads under the mutex, so that an older state is never taken after a newer.
func (f *commonFollower) catchUp(db session, seen int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.take == nil || seen == f.stamp {
		return nil
	}
	common, stamp, err := db.common()
	if err == nil && db.link.hasStandby.Load() && stamp != db.link.safeStamp.Load() {
		return errUnconfirmed
	}
	if err == nil {
		err = f.take(common)
	}
	if err == nil {
		f.stamp = stamp
	}
	return err
}
