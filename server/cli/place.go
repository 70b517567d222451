package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/coracle/coracle/server/internal/backup"
	"github.com/coracle/coracle/server/internal/datadir"
)

const (
	datastoreFlag = "datastore"
	keyFileFlag   = "encryption-key-file"
)

// place is where a command finds a cluster: in the datastore if there is one, and otherwise in the directory.
type place struct {
	dataDir, datastore, keyFile string
	// isOnDatastore is set if both are named, and the directory has the kubeconfig of a server on a datastore.
	isOnDatastore bool
}

func (p place) String() string {
	if p.datastore != "" {
		return "the datastore"
	}
	return p.dataDir
}

func (p place) withDirectory(work func(*datadir.Dir) error) error {
	dir, err := datadir.Open(p.dataDir)
	if err != nil {
		return err
	}
	return errors.Join(work(dir), dir.Unlock())
}

// inspectDirectory keeps a variable that names a datastore from diverting a command that is meant for a directory.
func (p *place) inspectDirectory() error {
	if p.datastore == "" || p.dataDir == "" {
		return nil
	}
	err := p.withDirectory(func(dir *datadir.Dir) error {
		p.isOnDatastore = dir.Has(datadir.OnDatastore)
		return backup.RefuseCluster(dir)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func placeCommand(name, usage string, action func(*cli.Context, place) error) *cli.Command {
	var at place
	return &cli.Command{
		Name: name, Usage: usage, HideHelpCommand: true, Before: readSettings,
		Flags: []cli.Flag{
			setting("data-dir", "the server's data directory, `DIR`", pathIn(&at.dataDir)),
			setting(datastoreFlag, "or else the `URL` of the servers' PostgreSQL database", secret{text{&at.datastore}}),
			setting(keyFileFlag, "the `FILE` with the encryption key, if that is kept outside", pathIn(&at.keyFile)),
		},
		Action: func(c *cli.Context) error {
			if err := checkPlace(at.dataDir, at.datastore); err != nil {
				return err
			}
			if c.Command.ArgsUsage == "FILE" && c.NArg() > 0 && !isURL(c.Args().First()) {
				if err := checkFileArgument(c.Args().First()); err != nil {
					return err
				}
			}
			if err := at.inspectDirectory(); err != nil {
				return err
			}
			return action(c, at)
		},
	}
}

func checkPlace(dataDir, datastore string) error {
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

// isURL knows a datastore that was given in the wrong place, from where its password would get into messages and file names.
func isURL(given string) bool {
	return strings.Contains(given, "postgres://") || strings.Contains(given, "postgresql://")
}

func quote(given string) string {
	if isURL(given) {
		return "a database's URL, which goes after --datastore"
	}
	return strconv.Quote(given)
}
