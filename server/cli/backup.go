package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/coracle/coracle/server/internal/backup"
)

// Backup returns the `coracle backup` command.
func Backup() *cli.Command {
	command := placeCommand("backup", "save the objects and keys to a file, whether or not the server runs", save)
	command.ArgsUsage = "FILE"
	command.Flags = append(command.Flags, &cli.BoolFlag{Name: "without-encryption-key", Usage: "leave out the key to the Secrets, even if it is not kept outside"})
	return command
}

func save(c *cli.Context, at place) error {
	var saved backup.Saved
	err := withFile(c, c.Args().Slice(), func(ctx context.Context, file string, progress backup.Progress) (err error) {
		key := backup.KeyChoice{File: at.keyFile, LeaveOut: c.Bool("without-encryption-key")}
		if at.datastore != "" {
			saved, err = backup.SaveDatastore(ctx, at.datastore, key, file, time.Now(), progress)
		} else {
			saved, err = backup.Save(ctx, at.dataDir, key, file, time.Now(), progress)
		}
		return err
	})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(c.App.Writer, "Saved %d objects at revision %d to %s. It holds the server's keys: keep it private.\n",
		saved.Records, saved.Revision, c.Args().First())
	if saved.LacksKey() {
		_, _ = fmt.Fprintf(c.App.ErrWriter, "Note: the backup does not hold %s. A restored server needs it: keep a copy apart.\n", backup.DescribeKey(saved.OutsideKey()))
	}
	if saved.HasNewCredentials {
		_, _ = fmt.Fprintln(c.App.ErrWriter, "Warning: the CA and the administrator's token cannot be read without the encryption key, so the backup has new ones. "+
			"Once it is restored, every client needs a new kubeconfig.")
	}
	return err
}

// Restore returns the `coracle restore` command.
func Restore() *cli.Command {
	command := placeCommand("restore", "put a backup into a data directory or a datastore, while no server runs there", restore)
	command.ArgsUsage = "FILE"
	command.Flags = append(command.Flags, &cli.BoolFlag{Name: "force", Usage: "replace the data that is there, and keep that aside"},
		&cli.StringFlag{Name: "save-old", Usage: "save the cluster that --force replaces in a datastore to `FILE`", DefaultText: "beside the backup"},
		&cli.BoolFlag{Name: "revive-revoked", Usage: "also restore the credentials, boards and bindings that have been revoked since"},
		&cli.BoolFlag{Name: "without-secrets", Usage: "leave the Secrets out, for when their key is lost"})
	return command
}

func restore(c *cli.Context, at place) error {
	if at.datastore != "" && at.dataDir != "" && !at.isOnDatastore {
		return errors.New("both data-dir and datastore are set, by a flag or a variable: say where to restore to with one of them")
	}
	job := backup.Restore{
		DataDir: at.dataDir, Datastore: at.datastore, KeyFile: at.keyFile,
		Force: c.Bool("force"), WithoutSecrets: c.Bool("without-secrets"), Now: time.Now(),
		ReviveRevoked: c.Bool("revive-revoked"), SaveOld: c.String("save-old"),
	}
	if job.SaveOld != "" && (at.datastore == "" || isURL(job.SaveOld)) {
		return errors.New("--save-old takes a file, and is for a datastore: a directory keeps its old files in before-restore-N")
	}
	args := c.Args().Slice()
	// People add it to the end of a restore that was refused, where the library takes no flags.
	if len(args) == 2 && args[1] == "--force" {
		job.Force, args = true, args[:1]
	}
	var done backup.Restored
	err := withFile(c, args, func(ctx context.Context, file string, progress backup.Progress) (err error) {
		job.File, job.Progress = file, progress
		done, err = job.Run(ctx)
		return err
	})
	if err != nil {
		return err
	}
	report := fmt.Sprintf("Restored %d objects, saved at %s, to %s. Revisions go on from %d.\n",
		done.From.Records, time.UnixMicro(done.From.TakenAt).UTC().Format(time.RFC3339), at, done.Revision)
	switch {
	case done.NotSaved > 0:
		report += fmt.Sprintf("The cluster that was there is saved in %s, but for %d damaged objects.\n", done.Aside, done.NotSaved)
	case done.Aside != "" && at.datastore != "":
		report += fmt.Sprintf("The cluster that was there is saved in %s. It holds the server's keys: keep it private.\n", done.Aside)
	case done.Aside != "":
		report += fmt.Sprintf("The files that were there are in %s.\n", done.Aside)
	}
	if job.WithoutSecrets {
		report += "The Secrets among the objects were left out.\n"
	}
	switch key := backup.DescribeKey(done.KeyFile); {
	case done.NeedsKey && at.datastore != "":
		report += fmt.Sprintf("The keys are wrapped under %s. A server starts only if --%s names a copy of it.\n", key, keyFileFlag)
	case done.NeedsKey:
		report += fmt.Sprintf("The backup does not hold %s. The server starts only if --%s names a copy of it.\n", key, keyFileFlag)
	}
	_, err = fmt.Fprint(c.App.Writer, report+describeCredentials(&done.Credentials))
	return err
}

func describeCredentials(found *backup.Credentials) string {
	var text strings.Builder
	list := func(heading string, items []string) {
		if len(items) > 0 {
			text.WriteString("\n" + heading + ":\n  " + strings.Join(items, "\n  ") + "\n")
		}
	}
	list("These have been revoked since the backup, and stay so", found.StayRevoked)
	list("These boards have joined since the backup, and are kept", found.NewBoards)
	list("These boards have joined since the backup, which has their names in use. They may need `coracle token readmit NAME`", found.BoardsLeftOut)
	list("These were changed or deleted since the backup, and now grant what they did then", found.Bindings)
	list("These could not be read in full, and may know of more that has been revoked", found.Unread)
	list("These are now valid. If you have revoked any of them since the backup, revoke it again", found.MadeValid)
	if found.HasNewAdminToken {
		text.WriteString("\nThe backup and the replaced data have different tokens for the administrator, and either may be the revoked one. " +
			"So there is a new one, which `coracle admin kubeconfig` prints.\n")
	}
	if len(found.MadeValid) == 0 {
		text.WriteString("\nNo revoked credential has been made valid again.\n")
	}
	return text.String()
}

// Check returns the `coracle check` command.
func Check() *cli.Command {
	return placeCommand("check", "verify the keys and the database, whether or not the server runs", func(c *cli.Context, at place) error {
		if err := refuseArguments(c); err != nil {
			return err
		}
		verify, where := backup.Check, at.dataDir
		if at.datastore != "" {
			verify, where = backup.CheckDatastore, at.datastore
		}
		checked, err := verify(c.Context, where, at.keyFile)
		if err != nil {
			return err
		}
		if checked.AbsentKey != "" {
			_, _ = fmt.Fprintf(c.App.ErrWriter, "Warning: the encryption key is not found in %q, and the next start needs it. Name it with --%s to verify it and the Secrets.\n",
				checked.AbsentKey, keyFileFlag)
		}
		_, err = fmt.Fprintf(c.App.Writer, "The keys and the database in %s are sound.\n", at)
		return err
	})
}

// withFile runs the long part of a command whose one argument is a file.
func withFile(c *cli.Context, args []string, work func(ctx context.Context, file string, progress backup.Progress) error) error {
	if len(args) != 1 || args[0] == "" || isURL(args[0]) {
		return fmt.Errorf("name one file, after the flags: coracle %s --data-dir DIR FILE, or coracle %[1]s --datastore URL FILE", c.Command.Name)
	}
	// An interrupted command takes its unfinished files away.
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	progress := newProgressLine(c.App.ErrWriter)
	defer progress.clear()
	return work(ctx, args[0], progress.show)
}
