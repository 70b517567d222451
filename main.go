// Coracle serves the Kubernetes API from a SQLite file.
package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	clientcli "github.com/coracle/coracle/client/cli"
	servercli "github.com/coracle/coracle/server/cli"
)

func main() {
	app := &cli.App{
		Name:  "coracle",
		Usage: "serve the Kubernetes API from a SQLite file, or from PostgreSQL",
		Commands: []*cli.Command{
			servercli.Serve(), servercli.Backup(), servercli.Restore(), servercli.Check(), servercli.Admin(),
			clientcli.Token(),
			{
				Name: "certificate", Usage: "make and revoke client certificates", HideHelpCommand: true,
				Flags:       []cli.Flag{&cli.StringFlag{Name: "kubeconfig", Hidden: true}}, // as with kubectl, it may come before revoke
				Subcommands: []*cli.Command{servercli.CertificateCreate(), clientcli.RevokeCertificate()},
			},
			clientcli.Agent(), clientcli.Watch(), servercli.Version(),
		},
	}
	if err := app.Run(os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "coracle:", err)
		os.Exit(1)
	}
}
