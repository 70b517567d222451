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

const keyFileFlag = "encryption-key-file"

// Backup returns the `coracle backup` command.
func Backup() *cli.Command {
	command := fileCommand("backup", "save the objects and keys to a file, whether or not the server runs",
		func(c *cli.Context, dataDir, file string, progress *progressLine) error {
			key := backup.KeyChoice{File: c.String(keyFileFlag), LeaveOut: c.Bool("without-encryption-key")}
			saved, err := backup.Save(c.Context, dataDir, key, file, time.Now(), progress.show)
			if progress.clear(); err != nil {
				return err
			}
			_, err = fmt.Fprintf(c.App.Writer, "Saved %d objects at revision %d to %s. It holds the server's keys: keep it private.\n",
				saved.Records, saved.Revision, file)
			if saved.LacksKey() {
				_, _ = fmt.Fprintf(c.App.ErrWriter, "Note: the backup does not hold %s. A restored server needs it: keep a copy apart.\n", outsideKey(&saved))
			}
			return err
		})
	command.Flags = append(command.Flags, &cli.BoolFlag{Name: "without-encryption-key", Usage: "leave out the key to the Secrets, even if the data directory holds it"})
	return command
}

func outsideKey(h *backup.Header) string {
	if h.Seal.Origin == "" {
		return "the encryption key"
	}
	return fmt.Sprintf("the encryption key %q", h.Seal.Origin)
}

// Restore returns the `coracle restore` command.
func Restore() *cli.Command {
	command := fileCommand("restore", "put a backup into a data directory, while no server runs there", restore)
	command.Flags = append(command.Flags, &cli.BoolFlag{Name: "force", Usage: "replace the data that is there, and keep it aside"},
		&cli.BoolFlag{Name: "without-secrets", Usage: "leave the Secrets out, for when their key is lost"})
	return command
}

func restore(c *cli.Context, dataDir, file string, progress *progressLine) error {
	done, err := backup.Restore{
		DataDir: dataDir, File: file, Force: c.Bool("force") || c.Args().Get(1) == trailingForce,
		KeyFile: c.String(keyFileFlag), WithoutSecrets: c.Bool("without-secrets"), Now: time.Now(), Progress: progress.show,
	}.Run(c.Context)
	if progress.clear(); err != nil {
		return err
	}
	report := fmt.Sprintf("Restored %d objects, saved at %s, to %s. Revisions go on from %d.\n",
		done.From.Records, time.UnixMicro(done.From.TakenAt).UTC().Format(time.RFC3339), dataDir, done.Revision)
	if done.Aside != "" {
		report += fmt.Sprintf("The files that were there are in %s.\n", done.Aside)
	}
	if c.Bool("without-secrets") {
		report += "The Secrets among the objects were left out.\n"
	} else if done.From.LacksKey() {
		report += fmt.Sprintf("The backup does not hold %s. The server starts only if --%s names a copy of it.\n", outsideKey(&done.From), keyFileFlag)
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
		checked, err := backup.Check(c.Context, dataDir, c.String(keyFileFlag))
		if err != nil {
			return err
		}
		if checked.AbsentKey != "" {
			_, _ = fmt.Fprintf(c.App.ErrWriter, "Warning: the encryption key is not found in %q, and the next start needs it. Name it with --%s to verify it and the Secrets.\n",
				checked.AbsentKey, keyFileFlag)
		}
		_, err = fmt.Fprintf(c.App.Writer, "The keys and the database in %s are sound.\n", dataDir)
		return err
	})
}

func directoryCommand(name, usage string, action func(c *cli.Context, dataDir string) error) *cli.Command {
	var dataDir string
	return &cli.Command{
		Name: name, Usage: usage, HideHelpCommand: true,
		Flags: []cli.Flag{
			setting("data-dir", "the server's data directory, `DIR` (required)", text{&dataDir}),
			setting(keyFileFlag, "verify the Secrets with the key in `FILE`, if that is kept outside", text{new(string)}),
		},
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
