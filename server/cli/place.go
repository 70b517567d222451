package cli

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"
)

const keyFileFlag = "encryption-key-file"

// place is where a command finds a cluster.
type place struct{ dataDir, keyFile string }

func placeCommand(name, usage string, action func(*cli.Context, place) error) *cli.Command {
	var at place
	return &cli.Command{
		Name: name, Usage: usage, HideHelpCommand: true,
		Flags: []cli.Flag{
			setting("data-dir", "the server's data directory, `DIR` (required)", text{&at.dataDir}),
			setting(keyFileFlag, "verify the Secrets with the key in `FILE`, if that is kept outside", text{&at.keyFile}),
		},
		Action: func(c *cli.Context) error {
			if at.dataDir == "" {
				return errors.New("name the data directory with --data-dir DIR, before any file")
			}
			return action(c, at)
		},
	}
}

func refuseArguments(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("%s takes only flags, not %q", c.Command.Name, c.Args().First())
	}
	return nil
}
