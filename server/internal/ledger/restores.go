package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/sqlstore"
)

// RestoresKey is the key of the one Restores record.
func RestoresKey() sqlstore.Key {
	return sqlstore.Key{Resource: "restores.coracle.internal", Name: "all"}
}

// Restores is what a database knows of the restores that have led to it. Only a restore writes it, so it never changes under a server.
type Restores struct {
	// Gaps are the revisions that those restores skipped, oldest first.
	Gaps []Gap `json:"gaps"`
	// UptimeSeconds is the uptime that the last restore started the database at.
	UptimeSeconds int64 `json:"uptimeSeconds"`
	// Deleted has the objects that were deleted and then restored, by UID or SecretReference, each with an uptime in seconds.
	// A ServiceAccount token that rests on one of them, and was issued before that uptime, is revoked.
	Deleted map[string]int64 `json:"deleted,omitempty"`
	// RevivedAt is the revision of the last restore that was told to make revoked credentials valid again.
	RevivedAt int64 `json:"revivedAt,omitempty"`
	// KeysHash identifies the CA and the administrator's token that the last restore put in place.
	// They were last known to be current at KeysAsOf.
	KeysHash string `json:"keysHash"`
	KeysAsOf Moment `json:"keysAsOf"`
}

// SecretReference names a Secret whose UID a restore could not read, for lack of the encryption key.
func SecretReference(namespace, name string) string { return namespace + "/" + name }

// Gap is the revisions between a backup and the restore of it, neither included. This database knows nothing of them.
type Gap struct {
	After  int64 `json:"after"`
	Before int64 `json:"before"`
}

// Moment has three ways to tell which of two states of a cluster is later, the most reliable first. Any may be missing.
type Moment struct {
	// Database is the UID of the namespace kube-system. Revisions compare only within one database.
	Database types.UID `json:"database,omitempty"`
	Revision int64     `json:"revision,omitempty"`
	// Number is that of a scheduled backup.
	Number int64 `json:"number,omitempty"`
	// Clock is in microseconds since 1970.
	Clock int64 `json:"clock,omitempty"`
}

// IsAfter reports whether m is the later of two.
func (m Moment) IsAfter(other Moment) bool {
	switch {
	case m.Database == other.Database && m.Revision != other.Revision && min(m.Revision, other.Revision) > 0:
		return m.Revision > other.Revision
	case m.Number != other.Number && min(m.Number, other.Number) > 0:
		return m.Number > other.Number
	}
	return m.Clock > other.Clock
}

// Skipped reports whether a revision lies in a gap.
func (r *Restores) Skipped(revision int64) bool {
	return slices.ContainsFunc(r.Gaps, func(gap Gap) bool { return gap.After < revision && revision < gap.Before })
}

// WasWithin reports whether the last restore was no longer ago than span, at an uptime.
func (r *Restores) WasWithin(span, uptime time.Duration) bool {
	return len(r.Gaps) > 0 && uptime-time.Duration(r.UptimeSeconds)*time.Second <= span
}

// Record returns the restores as they are stored.
func (r *Restores) Record() sqlstore.Record {
	body, _ := json.Marshal(r) // strings and numbers always encode
	return sqlstore.Record{Key: RestoresKey(), Body: body}
}

// ReadRestores returns an empty value for a database that has never been restored.
func ReadRestores(ctx context.Context, store *sqlstore.Store) (restores Restores, err error) {
	record, err := store.Get(ctx, RestoresKey())
	if errors.Is(err, sqlstore.ErrNotFound) {
		return restores, nil
	} else if err == nil {
		err = json.Unmarshal(record.Body, &restores)
	}
	return restores, err
}
