package keyfile

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/sqlstore"
)

const checkInterval = 5 * time.Second

// Guard puts the data directory's own key back if it is deleted or replaced under a running server,
// which then has the only copy. Without it, neither the next start nor a backup could read a Secret.
type Guard struct {
	dir     *datadir.Dir
	logger  *slog.Logger
	content []byte
	inUse   sqlstore.Seal
	seen    fs.FileInfo // the file when it last held the key
}

// NewGuard takes the key that Load has just read from the directory.
func NewGuard(dir *datadir.Dir, inUse *sqlstore.Cipher, logger *slog.Logger) (*Guard, error) {
	content, err := dir.Read(datadir.EncryptionKey)
	return &Guard{dir: dir, logger: logger, content: content, inUse: sqlstore.Seal{KeyID: inUse.ID()}}, err
}

// Run checks the file every few seconds, and once more when ctx ends.
func (g *Guard) Run(ctx context.Context) error {
	wait.Until(g.check, checkInterval, ctx.Done())
	g.check()
	return nil
}

func (g *Guard) check() {
	if err := g.restoreKey(); err != nil {
		g.logger.Error("the encryption key is no longer in its file, and putting it back failed", "error", err)
	}
}

// restoreKey does nothing while the file holds the key in use.
func (g *Guard) restoreKey() error {
	path := g.dir.Path(datadir.EncryptionKey)
	info, err := os.Stat(path)
	switch {
	case !g.dir.Has(datadir.Database): // the whole cluster is being removed, or has been moved
		return nil
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case g.seen != nil && os.SameFile(info, g.seen) && info.ModTime().Equal(g.seen.ModTime()):
		return nil
	default:
		if _, err := Open(path, g.inUse); err == nil { // a new key may have been added, for the next start
			g.seen = info
			return nil
		}
		if err := os.Rename(path, path+".replaced"); err != nil {
			return err
		}
	}
	if err := g.dir.Write(datadir.EncryptionKey, g.content); err != nil {
		return err
	}
	g.logger.Warn("the encryption key in use was deleted or replaced, and has been put back", "file", path)
	return nil
}
