package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/coracle/coracle/migrations"
)

// ReadOnly is a database that no Store has open, in any released format. No file is changed, made or removed through it.
type ReadOnly struct {
	reader  *pool
	ciphers []*Cipher
	origin  origin
}

// OpenReadOnly takes no lock: the caller must keep any Store away until Close.
// It writes only to finish a drain that was cut short, without which the database cannot be read.
func OpenReadOnly(ctx context.Context, path string) (*ReadOnly, error) {
	path, err := filepath.EvalSymlinks(path) // the WAL lies beside the real file
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err == nil {
		err = resumeDrain(path)
	}
	if err == nil {
		err = checkLength(path)
	}
	if err != nil {
		return nil, err
	}
	configureDriver()
	found, droppedThrough, err := inspectWAL(ctx, path)
	if err != nil {
		return nil, err
	}
	mode := withWAL
	if !hasWAL(path) || found.hasSpentWAL {
		mode = withoutWAL
	}
	reader, err := openReader(ctx, path, mode)
	if err != nil {
		return nil, err
	}
	if err := reader.use(ctx, func(db session) error { return found.inspect(db, path, droppedThrough) }); err != nil {
		return nil, errors.Join(err, reader.close())
	}
	return &ReadOnly{reader: reader, origin: found}, nil
}

// The ways to read a database without changing or making a file. An ordinary reader makes a -shm and a -wal file,
// but one that believes itself alone keeps the WAL's index in memory.
const (
	withWAL    = "mode=ro&vfs=unix-none"
	withoutWAL = "mode=ro&immutable=1"
)

func openReader(ctx context.Context, path, mode string) (*pool, error) {
	reader, err := openPool(ctx, fileURI(path, mode), `PRAGMA locking_mode = EXCLUSIVE; PRAGMA temp_store = MEMORY;`, 1)
	if err != nil {
		return nil, err
	}
	err = reader.use(ctx, func(db session) error {
		if err := db.conn.Raw(keepWAL); err != nil {
			return err
		}
		return db.checkStart(ctx)
	})
	if err != nil {
		return nil, errors.Join(err, reader.close())
	}
	return reader, nil
}

// checkLength finds the damage that SQLite would make worse or overlook.
// It deletes the WAL beside an empty database, and fills a last page that was cut short with zeros.
func checkLength(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.Size() < pageSize:
		return damage(fmt.Sprintf("the file has only %d bytes", info.Size()))
	case info.Size()%pageSize != 0 && !hasWAL(path): // a WAL mends what a cut checkpoint left
		return damage("the file ends in the middle of a page")
	}
	return nil
}

// checkStart reads what a Store reads when it opens. Failing at that is damage, unless the system or a newer release is why.
func (db session) checkStart(ctx context.Context) error {
	err := migrations.Check(ctx, db.conn)
	if errors.Is(err, migrations.ErrNewer) {
		return err
	}
	if err == nil {
		_, _, err = db.position()
	}
	if failure, ok := errors.AsType[*sqlite.Error](err); err == nil || ctx.Err() != nil || ok && failure.Code() != sqlite3.SQLITE_ERROR {
		return err
	}
	return damage(err.Error())
}

// keepWAL stops a closing connection from deleting a WAL in which it found no commit.
func keepWAL(conn any) error {
	_, err := conn.(sqlite.FileControl).FileControlPersistWAL("main", 1)
	return err
}

func hasWAL(path string) bool {
	info, err := os.Stat(path + "-wal")
	return !errors.Is(err, fs.ErrNotExist) && (err != nil || info.Size() > 0)
}

// Close closes the database.
func (r *ReadOnly) Close() error { return r.reader.close() }

// VerifyWith has Check and Export verify the encrypted bodies too.
func (r *ReadOnly) VerifyWith(c *Cipher) { r.ciphers = append(r.ciphers, c) }

// Position is as a Store's.
func (r *ReadOnly) Position(ctx context.Context) (Position, error) { return r.reader.position(ctx) }

// Export is as a Store's.
func (r *ReadOnly) Export(ctx context.Context, sink Sink) error {
	return r.reader.export(ctx, 0, r.ciphers, sink)
}

// Check is as a Store's.
func (r *ReadOnly) Check(ctx context.Context) error {
	if err := r.LostWrites(); err != nil {
		return err
	}
	return r.reader.check(ctx, r.ciphers)
}

// LostWrites returns damage if the WAL is damaged or missing. The next start goes on without the writes that it held.
func (r *ReadOnly) LostWrites() error {
	if r.origin.loss == nil {
		return nil
	}
	return fmt.Errorf("%w; a server that is started here goes on without them", r.origin.loss)
}
