package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/sqlstore"
)

// Prepare gets a locked directory ready for a server. It refuses one in which opening the store would hide a loss.
// It returns the revision that the database is at, or zero if there is none yet.
func Prepare(ctx context.Context, dir *datadir.Dir) (revision int64, err error) {
	if err := dir.Recover(); err != nil {
		return 0, fmt.Errorf("finishing an interrupted restore: %w", err)
	}
	if err := checkPresence(dir); err != nil || !dir.Has(datadir.Database) {
		return 0, err
	}
	// A connection that can write would fold the WAL into a damaged file, or delete it.
	db, err := openDatabase(ctx, dir)
	if err != nil {
		return 0, err
	}
	at, err := db.Position(ctx)
	return at.Revision, errors.Join(err, db.Close())
}

// RefuseCluster fails for a directory with a cluster of its own, which a server or a command on a datastore would pass over.
func RefuseCluster(dir *datadir.Dir) error {
	if files := dir.ClusterFiles(); len(files) > 0 {
		return fmt.Errorf("data directory %s holds a cluster on SQLite, which --datastore would ignore. "+
			"To move it, use `coracle backup` and `coracle restore --datastore`. Then name another directory or none, or move these away: %s",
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

// hasServed is false after a first start that was cut short: both files are made after the database.
func hasServed(dir *datadir.Dir) bool { return dir.Has(datadir.Served) || dir.Has(datadir.Kubeconfig) }

// checkPresence refuses a database that is gone, but not one that is yet to be made.
func checkPresence(dir *datadir.Dir) error {
	path := dir.Path(datadir.Database)
	switch _, err := os.Stat(path); {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case dir.Has(datadir.Database) || dir.Has(datadir.Database+"-wal"): // a link that leads nowhere, or the newest commits
		return fmt.Errorf("database %s is missing. Put the file back, or %s", path, restoreAdvice(dir.Path("")))
	case dir.Has(datadir.OnDatastore) && len(dir.ClusterFiles()) == 0:
		return fmt.Errorf("data directory %s is that of a server on a datastore, and has no database: add --datastore URL, or name another directory", dir.Path(""))
	case hasServed(dir):
		return fmt.Errorf("database %s is missing, but this directory has served. Put the file back, or %s. To start empty with the same keys, remove %s and %s",
			path, restoreAdvice(dir.Path("")), dir.Path(datadir.Served), dir.Path(datadir.Kubeconfig))
	}
	return nil
}

func openDatabase(ctx context.Context, dir *datadir.Dir) (*sqlstore.ReadOnly, error) {
	path := dir.Path(datadir.Database)
	db, err := sqlstore.OpenReadOnly(ctx, path)
	if err != nil {
		return nil, ExplainDamage(fmt.Errorf("database %s: %w", path, err), dir.Path(""))
	}
	return db, nil
}

func restoreAdvice(dataDir string) string {
	return fmt.Sprintf("restore a backup while no server runs, with `coracle restore --data-dir %s --force FILE`, which keeps the present files", dataDir)
}

// explained is an error that has the way back in it.
type explained struct {
	error
	dataDir string
}

func (e explained) Unwrap() error { return e.error }

func (e explained) Error() string {
	if e.dataDir == "" {
		return e.error.Error() + ". Nothing was deleted. To recover, stop every server and run `coracle restore --datastore URL --force FILE`"
	}
	text, path := e.error.Error(), filepath.Join(e.dataDir, datadir.Database)
	if !strings.Contains(text, path) {
		text = fmt.Sprintf("database %s: %s", path, text)
	}
	return text + ". Nothing was deleted. To recover, " + restoreAdvice(e.dataDir)
}

// ExplainDamage adds the file and the way back to an error that tells of a damaged database. Without a dataDir, that is a datastore.
func ExplainDamage(err error, dataDir string) error {
	if !sqlstore.IsDamage(err) || errors.As(err, new(explained)) {
		return err
	}
	return explained{err, dataDir}
}

// WithDamageExplained returns a logger that does ExplainDamage to the errors it is given.
// A bad page shows only when it is read, which any part of a server may be the first to do.
func WithDamageExplained(logger *slog.Logger, dataDir string) *slog.Logger {
	return slog.New(explainingHandler{logger.Handler(), dataDir})
}

type explainingHandler struct {
	slog.Handler
	dataDir string
}

func (h explainingHandler) Handle(ctx context.Context, record slog.Record) error {
	changed := slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	for attr := range record.Attrs {
		if err, isError := attr.Value.Any().(error); isError {
			attr.Value = slog.AnyValue(ExplainDamage(err, h.dataDir))
		}
		changed.AddAttrs(attr)
	}
	return h.Handler.Handle(ctx, changed)
}

func (h explainingHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return explainingHandler{h.Handler.WithAttrs(attrs), h.dataDir}
}

func (h explainingHandler) WithGroup(name string) slog.Handler {
	return explainingHandler{h.Handler.WithGroup(name), h.dataDir}
}
