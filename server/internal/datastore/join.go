package datastore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// JoinOptions describe a server that is starting.
type JoinOptions struct {
	FileKeys keyfile.Keys
	// Ranges are zero where none were set. Those are the cluster's, or in a new cluster the DefaultRanges.
	Ranges, DefaultRanges Ranges
	// ClusterWide has, by name, the settings that should be the same on each server, but may differ while they are changed.
	ClusterWide map[string]string
}

// Member is a server that has joined.
type Member struct {
	Keys
	Ranges      Ranges
	Differences []Difference
	// IsRewrapped is set if joining moved the keys of an existing cluster under another key.
	IsRewrapped bool
}

var errMayHaveStopped = errors.New("the servers that differ may have just stopped")

// Join reads the cluster's keys and ranges, or creates them. Servers take turns at this, and one that is refused changes nothing.
// If the settings differ from those of running servers, it tries once more,
// since PostgreSQL may have yet to notice that those have stopped.
func (o JoinOptions) Join(ctx context.Context, db *sqlstore.Connection) (m Member, err error) {
	const lockReleaseDelay = 500 * time.Millisecond
	for isFirstTry := true; ; isFirstTry = false {
		err = db.Amend(ctx, func(config *sqlstore.ClusterConfig, servers int) error {
			m = Member{}
			if err := o.joinKeys(config, &m); err != nil {
				return err
			}
			err := o.joinSettings(config, servers, &m)
			if isFirstTry && (err != nil || len(m.Differences) > 0) {
				return errMayHaveStopped
			}
			return err
		})
		if !errors.Is(err, errMayHaveStopped) {
			return m, err
		}
		time.Sleep(lockReleaseDelay)
	}
}

// joinKeys also wraps the data key under this server's key file, if that has changed.
func (o JoinOptions) joinKeys(config *sqlstore.ClusterConfig, m *Member) (err error) {
	if config.IsEmpty() {
		files, err := credentials.NewFiles()
		if err != nil {
			return err
		}
		m.Keys, err = NewKeys(files, o.FileKeys, config)
		return err
	}
	if m.Keys, err = OpenKeys(*config, o.FileKeys); err != nil {
		return err
	}
	if wanted := o.FileKeys.Wrap(m.Data); wanted.WrappedBy != config.DataKey.WrappedBy || wanted.Origin != config.DataKey.Origin {
		m.IsRewrapped = wanted.WrappedBy != config.DataKey.WrappedBy
		config.DataKey = wanted
	}
	return nil
}

func (o JoinOptions) joinSettings(config *sqlstore.ClusterConfig, servers int, m *Member) error {
	stored, err := settingsIn(*config)
	if err != nil {
		return err
	}
	m.Ranges = o.Ranges.or(stored.Ranges).or(o.DefaultRanges)
	if servers > 0 {
		if err := m.Ranges.differenceFrom(stored.Ranges.or(m.Ranges)); err != nil {
			return fmt.Errorf("%w. Leave the setting out to take the cluster's, or stop every server to change it", err)
		}
		m.Differences = differences(o.ClusterWide, stored.ClusterWide)
	}
	config.Settings, err = json.Marshal(settings{Ranges: m.Ranges, ClusterWide: o.ClusterWide})
	return err
}

// Follow returns the identity that the cluster has now. It fails if the member cannot go on without joining again,
// which happens only to one that had lost its lease, and so was not counted as running when the config changed.
func (m Member) Follow(config sqlstore.ClusterConfig) (*credentials.Identity, error) {
	keys, err := KeysUnder(m.Data, config)
	if err != nil {
		return nil, errors.New("the datastore has other keys than when this server started, as after a restore; start it again")
	}
	stored, err := settingsIn(config)
	if err != nil {
		return nil, err
	}
	if conflict := m.Ranges.differenceFrom(stored.Ranges); conflict != nil {
		return nil, fmt.Errorf("%w now; start this server again", conflict)
	}
	return keys.Files.Identity()
}
