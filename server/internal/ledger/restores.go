package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/sqlstore"
)

// RestoresKey is the key of the one Restores record.
func RestoresKey() sqlstore.Key {
	return sqlstore.Key{Resource: "restores.coracle.internal", Name: "all"}
}

// Restores is what a database knows of the restores that have led to it. A server that is serving never changes it.
type Restores struct {
	// Gaps are the revisions that those restores skipped, and that a datastore had skipped before its backup.
	Gaps sqlstore.Gaps `json:"gaps"`
	// UptimeSeconds is the uptime that the last restore started the database at.
	UptimeSeconds int64 `json:"uptimeSeconds"`
	// Deleted has the objects that were deleted and then restored, by UID or SecretReference, each with an uptime in seconds.
	// A ServiceAccount token that is bound to one of them, and was issued before that uptime, is revoked.
	Deleted map[string]int64 `json:"deleted,omitempty"`
	// RevivedAt is the revision of the last restore that was told to make revoked credentials valid again.
	RevivedAt int64 `json:"revivedAt,omitempty"`
	// KeysHash identifies the CA and the administrator's token that the last restore put in place.
	// They were last known to be current at KeysAsOf.
	KeysHash string `json:"keysHash"`
	KeysAsOf Moment `json:"keysAsOf"`
}

// EveryObject stands for all objects in Restores.Deleted.
const EveryObject = "*"

// SecretReference names a Secret whose UID a restore could not read, for lack of the encryption key.
func SecretReference(namespace, name string) string { return namespace + "/" + name }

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
// It replaces a damaged record with one that revokes all the ServiceAccount tokens so far, since it may have revoked any of them.
func ReadRestores(ctx context.Context, store *sqlstore.Store) (Restores, error) {
	restores, _, err := readRestores(ctx, store)
	return restores, err
}

func readRestores(ctx context.Context, store *sqlstore.Store) (restores Restores, revision int64, err error) {
	record, err := store.Get(ctx, RestoresKey())
	if damaged, isDamaged := errors.AsType[*sqlstore.DamagedError](err); isDamaged {
		restores.Deleted = map[string]int64{EveryObject: int64(store.Uptime()/time.Second) + 1}
		revision, err = write(ctx, store, restores.Record(), damaged.Record.Revision)
		return restores, revision, err
	}
	if errors.Is(err, sqlstore.ErrNotFound) {
		return restores, 0, nil
	}
	if err != nil {
		return restores, 0, err
	}
	err = json.Unmarshal(record.Body, &restores)
	return restores, record.Revision, err
}

// write replaces the record that is at a revision, or with zero creates one.
func write(ctx context.Context, store *sqlstore.Store, record sqlstore.Record, revision int64) (int64, error) {
	record.Revision = revision
	operation := sqlstore.Update
	if revision == 0 {
		operation = sqlstore.Create
	}
	return store.Commit(ctx, sqlstore.Write{Operation: operation, Record: record})
}

// NoteSkip records a gap if a store has just moved its revisions ahead of those it was found at, as it does for a copy or
// after lost writes. It has then gone back in time as by a restore. Call it before anything reads the Restores.
func NoteSkip(ctx context.Context, store *sqlstore.Store, found int64) error {
	oldest, _, err := store.Bounds(ctx)
	if err != nil || oldest-found < sqlstore.MinRevisionSkip {
		return err
	}
	restores, revision, err := readRestores(ctx, store)
	if err != nil {
		return err
	}
	restores.Gaps = append(restores.Gaps, sqlstore.Gap{After: found, Before: oldest})
	restores.UptimeSeconds = int64(store.Uptime() / time.Second)
	_, err = write(ctx, store, restores.Record(), revision)
	return err
}
