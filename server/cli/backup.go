package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/coracle/coracle/server/internal/backup"
)

// trailingForce is what people add to the end of a restore that was refused, where the library takes no flags.
const trailingForce = "--force"

// Backup returns the `coracle backup` command.
func Backup() *cli.Command {
	return fileCommand("backup", "save the objects and keys to a file, whether or not the server runs",
		func(c *cli.Context, dataDir, file string, progress *progressLine) error {
			saved, err := backup.Save(c.Context, dataDir, file, time.Now(), progress.show)
			if progress.clear(); err != nil {
				return err
			}
			_, err = fmt.Fprintf(c.App.Writer, "Saved %d objects at revision %d to %s. It holds the server's keys: keep it private.\n",
				saved.Records, saved.Revision, file)
			return err
		})
}

// Restore returns the `coracle restore` command.
func Restore() *cli.Command {
	command := fileCommand("restore", "put a backup into a data directory, while no server runs there", restore)
	command.Flags = append(command.Flags, &cli.BoolFlag{Name: "force", Usage: "replace the data that is there, and keep it aside"})
	return command
}

func restore(c *cli.Context, dataDir, file string, progress *progressLine) error {
	done, err := backup.Restore{DataDir: dataDir, File: file, Force: c.Bool("force") || c.Args().Get(1) == trailingForce, Now: time.Now(), Progress: progress.show}.Run(c.Context)
	if progress.clear(); err != nil {
		return err
	}
	report := fmt.Sprintf("Restored %d objects, saved at %s, to %s. Revisions go on from %d.\n",
		done.From.Records, time.UnixMicro(done.From.TakenAt).UTC().Format(time.RFC3339), dataDir, done.Revision)
	if done.Aside != "" {
		report += fmt.Sprintf("The files that were there are in %s.\n", done.Aside)
	}
	_, err = fmt.Fprint(c.App.Writer, report)
	_, _ = fmt.Fprintln(c.App.ErrWriter, "Warning: credentials that were revoked or changed since the backup are valid again. Revoke them once more.")
	return err
}

// Check returns the `coracle check` command.
func Check() *cli.Command {
	return directoryCommand("check", "verify the keys and the database, whether or not the server runs", func(c *cli.Context, dataDir string) error {
		if c.Args().Present() {
			return fmt.Errorf("check takes only flags, not %q", c.Args().First())
		}
		if err := backup.Check(c.Context, dataDir); err != nil {
			return err
		}
		_, err := fmt.Fprintf(c.App.Writer, "The keys and the database in %s are sound.\n", dataDir)
		return err
	})
}

func directoryCommand(name, usage string, action func(c *cli.Context, dataDir string) error) *cli.Command {
	var dataDir string
	return &cli.Command{
		Name: name, Usage: usage, HideHelpCommand: true,
		Flags: []cli.Flag{setting("data-dir", "the server's data directory, `DIR` (required)", text{&dataDir})},
		Action: func(c *cli.Context) error {
			if dataDir == "" {
				return errors.New("name the data directory with --data-dir DIR, before any file")
			}
			return action(c, dataDir)
		},
	}
}

func fileCommand(name, usage string, action func(c *cli.Context, dataDir, file string, progress *progressLine) error) *cli.Command {
	command := directoryCommand(name, usage, func(c *cli.Context, dataDir string) error {
		isForced := name == "restore" && c.NArg() == 2 && c.Args().Get(1) == trailingForce
		if c.NArg() != 1 && !isForced || c.Args().First() == "" {
			return fmt.Errorf("name one file, after the flags: coracle %s --data-dir DIR FILE", name)
		}
		// An interrupted command takes its unfinished files away.
		ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
		defer stop()
		c.Context = ctx
		return action(c, dataDir, c.Args().First(), newProgressLine(c.App.ErrWriter))
	})
	command.ArgsUsage = "FILE"
	return command
}
