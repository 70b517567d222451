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

// Applicant is a server that is starting.
type Applicant struct {
	FileKeys keyfile.Keys
	// Ranges are zero where none were set. Those are the cluster's, or in a new cluster the DefaultRanges.
	Ranges, DefaultRanges Ranges
	// Alike has, by name, the settings that should be the same on each server, but may differ while they are changed.
	Alike map[string]string
}

// Member is a server that has joined.
type Member struct {
	Keys
	Ranges      Ranges
	Differences []Difference
	// IsRewrapped is set if joining moved the keys of an existing cluster under another key.
	IsRewrapped bool
}

var errLookAgain = errors.New("the servers that differ may have just stopped")

// Join takes the cluster's keys and ranges, or founds it. Servers take turns at this, and one that is refused changes nothing.
func (a Applicant) Join(ctx context.Context, db *sqlstore.Connection) (m Member, err error) {
	const timeToNotice = 500 * time.Millisecond
	for isFirstLook := true; ; isFirstLook = false {
		err = db.Amend(ctx, func(common *sqlstore.ClusterConfig, servers int) error {
			m = Member{}
			if err := a.takeKeys(common, &m); err != nil {
				return err
			}
			err := a.takeSettings(common, servers, &m)
			if isFirstLook && (err != nil || len(m.Differences) > 0) {
				return errLookAgain
			}
			return err
		})
		if !errors.Is(err, errLookAgain) {
			return m, err
		}
		time.Sleep(timeToNotice)
	}
}

func (a Applicant) takeKeys(common *sqlstore.ClusterConfig, m *Member) (err error) {
	if common.IsEmpty() {
		files, err := credentials.NewFiles()
		if err == nil {
			m.Keys, err = NewKeys(files, a.FileKeys, common)
		}
		return err
	}
	if m.Keys, err = OpenKeys(*common, a.FileKeys); err != nil {
		return err
	}
	if wanted := a.FileKeys.Wrap(m.Data); wanted.WrappedBy != common.DataKey.WrappedBy || wanted.Origin != common.DataKey.Origin {
		m.IsRewrapped, common.DataKey = wanted.WrappedBy != common.DataKey.WrappedBy, wanted
	}
	return nil
}

func (a Applicant) takeSettings(common *sqlstore.ClusterConfig, servers int, m *Member) error {
	stored, err := settingsIn(*common)
	if err != nil {
		return err
	}
	m.Ranges = a.Ranges.or(stored.Ranges).or(a.DefaultRanges)
	if servers > 0 {
		if err := m.Ranges.differenceFrom(stored.Ranges.or(m.Ranges)); err != nil {
			return fmt.Errorf("%w. Leave the setting out to take the cluster's, or stop every server to change it", err)
		}
		m.Differences = differences(a.Alike, stored.Alike)
	}
	common.Settings, err = json.Marshal(settings{Ranges: m.Ranges, Alike: a.Alike})
	return err
}

// Follow returns the identity that the cluster has now. It fails if the member cannot go on without joining again,
// which happens only to one that was out of touch while the others took it for stopped.
func (m Member) Follow(common sqlstore.ClusterConfig) (*credentials.Identity, error) {
	keys, err := KeysUnder(m.Data, common)
	if err != nil {
		return nil, errors.New("the datastore has other keys than when this server started, as after a restore; start it again")
	}
	stored, err := settingsIn(common)
	if err != nil {
		return nil, err
	}
	if conflict := m.Ranges.differenceFrom(stored.Ranges); conflict != nil {
		return nil, fmt.Errorf("%w now; start this server again", conflict)
	}
	return keys.Files.Identity()
}
