package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/dbfile"
)

const (
	datastoreFlag = "datastore"
	keyFileFlag   = "encryption-key-file"
)

// location is where a command finds a cluster: in the datastore if there is one, and otherwise in the directory.
type location struct {
	dataDir, datastore, keyFile string
	// isOnDatastore is set if both are named, and the directory has the kubeconfig of a server on a datastore.
	isOnDatastore bool
}

func (l location) String() string {
	if l.datastore != "" {
		return "the datastore"
	}
	return l.dataDir
}

func (l location) withDirectory(work func(*datadir.Dir) error) error {
	dir, err := datadir.Open(l.dataDir)
	if err != nil {
		return err
	}
	return errors.Join(work(dir), dir.Unlock())
}

// inspectDirectory keeps a variable that names a datastore from diverting a command that is meant for a directory.
func (l *location) inspectDirectory() error {
	if l.datastore == "" || l.dataDir == "" {
		return nil
	}
	err := l.withDirectory(func(dir *datadir.Dir) error {
		l.isOnDatastore = dir.Has(datadir.OnDatastore)
		return dbfile.RefuseCluster(dir)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// locationCommand returns a command with the flags that say where the cluster is.
func locationCommand(name, usage string, action func(*cli.Context, location) error) *cli.Command {
	var where location
	return &cli.Command{
		Name: name, Usage: usage, HideHelpCommand: true, Before: readSettings,
		Flags: []cli.Flag{
			setting("data-dir", "the server's data directory, `DIR`", pathIn(&where.dataDir)),
			setting(datastoreFlag, "or else the `URL` of the servers' PostgreSQL database", secret{text{&where.datastore}}),
			setting(keyFileFlag, "the `FILE` with the encryption key, if that is kept outside", pathIn(&where.keyFile)),
		},
		Action: func(c *cli.Context) error {
			if err := requireLocation(where.dataDir, where.datastore); err != nil {
				return err
			}
			if err := where.inspectDirectory(); err != nil {
				return err
			}
			return action(c, where)
		},
	}
}

func requireLocation(dataDir, datastore string) error {
	if dataDir == "" && datastore == "" {
		return errors.New("say where the data is kept, with --data-dir DIR or --datastore URL, before any file")
	}
	return nil
}

func refuseArguments(c *cli.Context) error {
	switch {
	case !c.Args().Present():
		return nil
	case c.IsSet(datastoreFlag): // the argument may be a part of the password
		return fmt.Errorf("%s takes only flags; put quotes around the URL, and write a space in it as %%20", c.Command.Name)
	}
	return fmt.Errorf("%s takes only flags, not %s", c.Command.Name, quote(c.Args().First()))
}

// isURL recognizes a datastore's URL. One that is given in the wrong place would put its password into messages and file names.
func isURL(given string) bool {
	return strings.Contains(given, "postgres://") || strings.Contains(given, "postgresql://")
}

// quote returns a value as an error may show it.
func quote(given string) string {
	if isURL(given) {
		return "a database's URL, which goes after --datastore"
	}
	return strconv.Quote(given)
}
