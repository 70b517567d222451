// Package dbfile looks at the database file of a data directory before a store opens it, and without changing it.
// Opening a store would make a new database in place of a lost one, or fold the WAL into a damaged one.
//
// The caller must hold the directory's lock.
package dbfile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/coracle/coracle/server/internal/damage"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/sqlstore"
)

// Prepare gets a locked directory ready for a server. It refuses one in which opening the store would hide a loss.
// It returns the revision that the database is at, or zero if there is none yet.
func Prepare(ctx context.Context, dir *datadir.Dir) (revision int64, err error) {
	if err := dir.Recover(); err != nil {
		return 0, fmt.Errorf("finishing an interrupted restore: %w", err)
	}
	if err := CheckPresence(dir); err != nil || !dir.Has(datadir.Database) {
		return 0, err
	}
	at, err := readPosition(ctx, dir)
	return at.Revision, err
}

// ReadSeal returns how the database is encrypted. That is not at all if the database is yet to be made.
func ReadSeal(ctx context.Context, dir *datadir.Dir) (sqlstore.Seal, error) {
	if !dir.Has(datadir.Database) {
		return sqlstore.Seal{}, nil
	}
	at, err := readPosition(ctx, dir)
	return at.Seal, err
}

func readPosition(ctx context.Context, dir *datadir.Dir) (sqlstore.Position, error) {
	db, err := OpenReadOnly(ctx, dir)
	if err != nil {
		return sqlstore.Position{}, err
	}
	at, err := db.Position(ctx)
	return at, errors.Join(err, db.Close())
}

// RefuseCluster fails for a directory with a cluster of its own, which a server or a command on a datastore would ignore.
func RefuseCluster(dir *datadir.Dir) error {
	if files := dir.ClusterFiles(); len(files) > 0 {
		return fmt.Errorf("data directory %s holds a cluster on SQLite, which --datastore would ignore. "+
			"To move it, use `coracle backup` and `coracle restore --datastore`. "+
			"Then name another directory or none, or move these away: %s",
			dir.Path(""), strings.Join(files, ", "))
	}
	return nil
}

// MarkServed notes that the directory has a database, which must be durable by now.
func MarkServed(dir *datadir.Dir) error {
	if dir.Has(datadir.Served) {
		return nil
	}
	return dir.Write(datadir.Served, nil)
}

// HasServed reports whether the directory has ever had a database.
// It is false after a first start that was cut short, since both files are made after the database.
func HasServed(dir *datadir.Dir) bool { return dir.Has(datadir.Served) || dir.Has(datadir.Kubeconfig) }

// CheckPresence refuses a database that is gone, but not one that is yet to be made.
func CheckPresence(dir *datadir.Dir) error {
	path := dir.Path(datadir.Database)
	switch _, err := os.Stat(path); {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case dir.Has(datadir.Database) || dir.Has(datadir.Database+"-wal"): // a link that leads nowhere, or the newest commits
		return fmt.Errorf("database %s is missing. Put the file back, or %s", path, damage.RestoreAdvice(dir.Path("")))
	case dir.Has(datadir.OnDatastore) && len(dir.ClusterFiles()) == 0:
		return fmt.Errorf("data directory %s is that of a server on a datastore, and has no database: "+
			"add --datastore URL, or name another directory", dir.Path(""))
	case HasServed(dir):
		return fmt.Errorf("database %s is missing, but this directory has served. Put the file back, or %s. "+
			"To start empty with the same keys, remove %s and %s",
			path, damage.RestoreAdvice(dir.Path("")), dir.Path(datadir.Served), dir.Path(datadir.Kubeconfig))
	}
	return nil
}

// OpenReadOnly opens the database. A connection that can write would fold the WAL into a damaged file, or delete it.
func OpenReadOnly(ctx context.Context, dir *datadir.Dir) (*sqlstore.ReadOnly, error) {
	path := dir.Path(datadir.Database)
	db, err := sqlstore.OpenReadOnly(ctx, path)
	if err != nil {
		return nil, damage.Explain(fmt.Errorf("database %s: %w", path, err), dir.Path(""))
	}
	return db, nil
}
