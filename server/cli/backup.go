package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/coracle/coracle/server/internal/backup"
	"github.com/coracle/coracle/server/internal/backup/format"
)

// Backup returns the `coracle backup` command.
func Backup() *cli.Command {
	command := locationCommand("backup", "save the objects and keys to a file, whether or not the server runs", runBackup)
	command.ArgsUsage = "FILE"
	command.Flags = append(command.Flags,
		&cli.BoolFlag{Name: "without-encryption-key", Usage: "leave out the key to the Secrets, even if it is not kept outside"})
	return command
}

func runBackup(c *cli.Context, where location) error {
	file, err := fileArgument(c, c.Args().Slice())
	if err != nil {
		return err
	}
	key := backup.KeyOptions{File: where.keyFile, Omit: c.Bool("without-encryption-key")}
	var saved format.Header
	err = withProgress(c, func(ctx context.Context, progress format.Progress) (err error) {
		if where.datastore != "" {
			saved, err = backup.SaveDatastore(ctx, where.datastore, key, file, time.Now(), progress)
		} else {
			saved, err = backup.Save(ctx, where.dataDir, key, file, time.Now(), progress)
		}
		return err
	})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(c.App.Writer, "Saved %d objects at revision %d to %s. It holds the server's keys: keep it private.\n",
		saved.Records, saved.Revision, file)
	if saved.LacksKey() {
		_, _ = fmt.Fprintf(c.App.ErrWriter, "Note: the backup does not hold %s. A restored server needs it: keep a copy apart.\n",
			format.DescribeKey(saved.ExternalKeyPath()))
	}
	if saved.HasNewCredentials {
		_, _ = fmt.Fprintln(c.App.ErrWriter, "Warning: the CA and the administrator's token cannot be read without the encryption key, "+
			"so the backup has new ones. Once it is restored, every client needs a new kubeconfig.")
	}
	return err
}

// Check returns the `coracle check` command.
func Check() *cli.Command {
	return locationCommand("check", "verify the keys and the database, whether or not the server runs", runCheck)
}

func runCheck(c *cli.Context, where location) (err error) {
	if err := refuseArguments(c); err != nil {
		return err
	}
	var result backup.CheckResult
	if where.datastore != "" {
		result, err = backup.CheckDatastore(c.Context, where.datastore, where.keyFile)
	} else {
		result, err = backup.Check(c.Context, where.dataDir, where.keyFile)
	}
	if err != nil {
		return err
	}
	if result.MissingKeyPath != "" {
		_, _ = fmt.Fprintf(c.App.ErrWriter, "Warning: the encryption key is not found in %q, and the next start needs it. "+
			"Name it with --%s to verify it and the Secrets.\n", result.MissingKeyPath, keyFileFlag)
	}
	_, err = fmt.Fprintf(c.App.Writer, "The keys and the database in %s are sound.\n", where)
	return err
}
