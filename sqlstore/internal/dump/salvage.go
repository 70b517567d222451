package dump

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// Salvaged is what Salvage has found out beside the records.
type Salvaged struct {
	// At has at least the revision and the uptime of the newest record that was found.
	At tables.Position
	// Incomplete names the resources that may have records which were not visited.
	Incomplete []string
	// HasLostWrites is set if the WAL is damaged or missing, so that the records may not be the newest.
	HasLostWrites bool
}

// Salvage visits the live records of some resources, or of all if that is nil, in the order of an export.
// It goes on past damage. A record that is known to exist, but cannot be read, has only its key and revision.
func Salvage(ctx context.Context, db backend.Conn, resources []string, visit func(*record.Stored) error) (found Salvaged, err error) {
	if at, err := tables.ReadPosition(db); err == nil {
		found.At = at
	}
	live := liveKeys{}
	if resources != nil {
		found.Incomplete = live.readResources(db, resources)
	} else if err := live.read(db, `SELECT resource, key, revision, live FROM latest`); err != nil {
		return found, err
	}
	checksumColumn, _ := tables.ChecksumColumn(db) // without it, no row is verified
	for _, key := range slices.SortedFunc(maps.Keys(live), record.Key.Compare) {
		r, isSound, err := readVersion(db, live[key], checksumColumn)
		if errors.Is(err, backend.ErrUnavailable) {
			return found, err
		}
		if err == nil && r.Key != key { // the damage is in a key, so the object that had it may seem to be gone
			found.Incomplete = append(found.Incomplete, key.Resource)
		}
		if !isSound || r.Key != key {
			r = &record.Stored{Record: record.Record{Key: key, Revision: live[key]}}
		}
		found.At.Revision = max(found.At.Revision, r.Revision)
		found.At.Uptime = max(found.At.Uptime, r.WrittenAt)
		if err := cmp.Or(ctx.Err(), visit(r)); err != nil {
			return found, err
		}
	}
	return found, nil
}

// liveKeys has the revision of each key that is not deleted.
type liveKeys map[record.Key]int64

// readResources reads the index, and where that fails the log, whose last row for each key says the same.
// It returns the resources that it could read from neither.
func (live liveKeys) readResources(db backend.Conn, resources []string) (incomplete []string) {
	for _, resource := range resources {
		if live.read(db, `SELECT resource, key, revision, live FROM latest WHERE resource = ?`, resource) != nil {
			incomplete = append(incomplete, resource)
		}
	}
	const replay = `SELECT resource, key, revision, operation <> 3 FROM log WHERE instr(?, ' ' || resource || ' ') > 0 ORDER BY revision`
	replayed := liveKeys{}
	if len(incomplete) > 0 && replayed.read(db, replay, record.NameList(incomplete)) == nil {
		maps.Copy(live, replayed)
		return nil
	}
	return incomplete
}

func (live liveKeys) read(db backend.Conn, query string, args ...any) error {
	return db.Each(func(row backend.Row) error {
		var resource, path string
		var revision int64
		var isLive bool
		err := row.Scan(&resource, &path, &revision, &isLive)
		if key := record.KeyAt(resource, path); isLive {
			live[key] = revision
		} else {
			delete(live, key)
		}
		return err
	}, query, args...)
}

func readVersion(db backend.Conn, revision int64, checksumColumn string) (r *record.Stored, isSound bool, err error) {
	query := `SELECT resource, key, uptime, labels, fields, encoding, body, ` + checksumColumn + ` FROM log WHERE revision = ?`
	var resource, path string
	var sum record.Checksum
	r = &record.Stored{Record: record.Record{Revision: revision}}
	err = db.Row(query, revision).Scan(
		&resource, &path, (*tables.Milliseconds)(&r.WrittenAt), (*string)(&r.Labels), (*string)(&r.Fields), &r.Encoding, &r.Body, &sum)
	r.Key = record.KeyAt(resource, path)
	return r, err == nil && sum.MatchesAttributes(&r.Record, record.Update) && sum.MatchesBody(&r.Record, r.Encoding), err
}
