package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/backup/restore"
	"github.com/coracle/coracle/server/internal/backup/revocation"
)

// Restore returns the `coracle restore` command.
func Restore() *cli.Command {
	command := locationCommand("restore", "put a backup into a data directory or a datastore, while no server runs there", runRestore)
	command.ArgsUsage = "FILE"
	command.Flags = append(command.Flags,
		&cli.BoolFlag{Name: "force", Usage: "replace the data that is there, and keep that aside"},
		&cli.StringFlag{
			Name: "save-old", Usage: "save the cluster that --force replaces in a datastore to `FILE`", DefaultText: "beside the backup",
		},
		&cli.BoolFlag{Name: "revive-revoked", Usage: "also restore the credentials, boards and bindings that have been revoked since"},
		&cli.BoolFlag{Name: "without-secrets", Usage: "leave the Secrets out, for when their key is lost"})
	return command
}

func runRestore(c *cli.Context, where location) error {
	options, err := restoreOptions(c, where)
	if err != nil {
		return err
	}
	var result restore.Result
	err = withProgress(c, func(ctx context.Context, progress format.Progress) (err error) {
		options.Progress = progress
		result, err = restore.Run(ctx, options)
		return err
	})
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(c.App.Writer, describeRestore(&options, where, &result)+describeCredentials(&result.Credentials))
	return err
}

func restoreOptions(c *cli.Context, where location) (options restore.Options, err error) {
	if where.datastore != "" && where.dataDir != "" && !where.isOnDatastore {
		return options, errors.New("both data-dir and datastore are set, by a flag or a variable: say where to restore to with one of them")
	}
	options = restore.Options{
		DataDir: where.dataDir, Datastore: where.datastore, KeyFile: where.keyFile,
		Force: c.Bool("force"), WithoutSecrets: c.Bool("without-secrets"), Now: time.Now(),
		ReviveRevoked: c.Bool("revive-revoked"), SaveOld: c.String("save-old"),
	}
	if options.SaveOld != "" && (where.datastore == "" || isURL(options.SaveOld)) {
		return options, errors.New("--save-old takes a file, and is for a datastore: a directory keeps its old files in before-restore-N")
	}
	args := c.Args().Slice()
	// People add --force to the end of a restore that was refused, where the library takes no flags.
	if len(args) == 2 && args[1] == "--force" {
		options.Force = true
		args = args[:1]
	}
	options.File, err = fileArgument(c, args)
	return options, err
}

func describeRestore(options *restore.Options, where location, result *restore.Result) string {
	report := fmt.Sprintf("Restored %d objects, saved at %s, to %s. Revisions go on from %d.\n",
		result.From.Records, time.UnixMicro(result.From.TakenAt).UTC().Format(time.RFC3339), where, result.Revision)
	switch {
	case result.NotSaved > 0:
		report += fmt.Sprintf("The cluster that was there is saved in %s, but for %d damaged objects.\n", result.OldData, result.NotSaved)
	case result.OldData != "" && where.datastore != "":
		report += fmt.Sprintf("The cluster that was there is saved in %s. It holds the server's keys: keep it private.\n", result.OldData)
	case result.OldData != "":
		report += fmt.Sprintf("The files that were there are in %s.\n", result.OldData)
	}
	if options.WithoutSecrets {
		report += "The Secrets among the objects were left out.\n"
	}
	switch key := format.DescribeKey(result.KeyFile); {
	case result.NeedsKey && where.datastore != "":
		report += fmt.Sprintf("The keys are wrapped under %s. A server starts only if --%s names a copy of it.\n", key, keyFileFlag)
	case result.NeedsKey:
		report += fmt.Sprintf("The backup does not hold %s. The server starts only if --%s names a copy of it.\n", key, keyFileFlag)
	}
	return report
}

func describeCredentials(found *revocation.Report) string {
	var text strings.Builder
	listValue := func(heading string, items []string) {
		if len(items) > 0 {
			text.WriteString("\n" + heading + ":\n  " + strings.Join(items, "\n  ") + "\n")
		}
	}
	listValue("These have been revoked since the backup, and stay so", found.StayRevoked)
	listValue("These boards have joined since the backup, and are kept", found.NewBoards)
	listValue("These boards have joined since the backup, which has their names in use. They may need `coracle token readmit NAME`",
		found.BoardsLeftOut)
	listValue("These were changed or deleted since the backup, and now grant what they did then", found.Bindings)
	listValue("These could not be read in full, and may know of more that has been revoked", found.Unread)
	listValue("These are now valid. If you have revoked any of them since the backup, revoke it again", found.MadeValid)
	if found.HasNewAdminToken {
		text.WriteString("\nThe backup and the replaced data have different tokens for the administrator, " +
			"and either may be the revoked one. " +
			"So there is a new one, which `coracle admin kubeconfig` prints.\n")
	}
	if len(found.MadeValid) == 0 {
		text.WriteString("\nNo revoked credential has been made valid again.\n")
	}
	return text.String()
}
