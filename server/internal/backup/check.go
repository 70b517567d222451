package backup

import (
	"context"
	"errors"
	"fmt"

	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/damage"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/dbfile"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// Check verifies the keys and the database of a data directory, and changes nothing in it.
// An encryption key that is kept outside is looked for in keyFile, or else where it last was.
func Check(ctx context.Context, dataDir, keyFile string) (result CheckResult, err error) {
	err = withDirectory(dataDir, func(dir *datadir.Dir) error {
		return errors.Join(credentials.Check(dir), withDatabase(ctx, dir, func(db database) error {
			at, err := db.Position(ctx)
			if err != nil {
				return err
			}
			cipher, keyErr := keyfile.Find(dir, keyFile, at.Seal)
			if cipher == nil {
				result.MissingKeyPath = at.Seal.Origin
			} else if file, isOffline := db.(*sqlstore.ReadOnly); isOffline {
				file.VerifyWith(cipher)
			}
			return errors.Join(keyErr, db.Check(ctx))
		}))
	})
	return result, err
}

// CheckResult has the warnings of a check that found no fault.
type CheckResult struct {
	// MissingKeyPath is the file outside the directory in which the encryption key was not found.
	MissingKeyPath string
}

// database is a Store, a file that no server has open, or a server to ask.
type database interface {
	Export(context.Context, sqlstore.Sink) error
	Check(context.Context) error
	Position(context.Context) (sqlstore.Position, error)
}

func withDirectory(path string, work func(*datadir.Dir) error) error {
	dir, err := datadir.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Unlock() }() // nothing was written through it
	switch {
	case dir.IsHalfReplaced():
		return fmt.Errorf("data directory %s: a restore is under way or was interrupted; the server finishes that when it starts", path)
	case !dir.HasData() && !dbfile.HasServed(dir):
		return fmt.Errorf("data directory %s: it holds no database and no keys", path)
	}
	return work(dir)
}

func withDatabase(ctx context.Context, dir *datadir.Dir, work func(database) error) error {
	if err := dir.LockShared(); errors.Is(err, datadir.ErrInUse) {
		return work(runningServer{dir}) // it has the database open, even if the file is gone
	} else if err != nil {
		return err
	}
	if err := dbfile.CheckPresence(dir); err != nil {
		return err
	}
	if !dir.Has(datadir.Database) {
		return fmt.Errorf("database %s: the first start has not made it yet; start the server", dir.Path(datadir.Database))
	}
	db, err := dbfile.OpenReadOnly(ctx, dir)
	if err != nil {
		return err
	}
	err = db.LostWrites() // a backup would hide the loss
	if err == nil {
		err = work(db)
	}
	return damage.Explain(errors.Join(err, db.Close()), dir.Path(""))
}
