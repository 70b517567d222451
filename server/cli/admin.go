package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/datastore"
)

// Admin returns the `coracle admin` command.
func Admin() *cli.Command {
	return &cli.Command{
		Name:            "admin",
		Usage:           "rotate or recover the administrator's credential, from the data directory or the datastore",
		HideHelpCommand: true,
		Subcommands: []*cli.Command{
			locationCommand("rotate", "replace the administrator's token, whether or not the server runs", rotateToken),
			kubeconfigCommand("kubeconfig", "print the administrator's kubeconfig", adminKubeconfig),
		},
	}
}

func adminKubeconfig(_ *cli.Context, id *credentials.Identity, url string) ([]byte, error) {
	return id.Kubeconfig(url), nil
}

// CertificateCreate returns the `coracle certificate create` command.
func CertificateCreate() *cli.Command {
	command := kubeconfigCommand("create", "print a kubeconfig with a new client certificate", certificateKubeconfig)
	command.Flags = append(command.Flags,
		&cli.StringFlag{Name: "user", Usage: "the `NAME` of its user (required)"},
		&cli.StringSliceFlag{Name: "group", Usage: "a `GROUP` that the user is in"})
	return command
}

func certificateKubeconfig(c *cli.Context, id *credentials.Identity, url string) ([]byte, error) {
	user, groups := strings.TrimSpace(c.String("user")), c.StringSlice("group")
	if user == "" {
		return nil, errors.New("say whose it is, with --user NAME")
	}
	if strings.Contains(strings.Join(groups, ""), ";") {
		return nil, errors.New("--group has a semicolon; repeat the flag for each group")
	}
	if strings.HasPrefix(user, "system:node:") && !slices.Contains(groups, "system:nodes") {
		groups = append(groups, "system:nodes")
	}
	issued, err := id.IssueClient(user, groups)
	if err != nil {
		return nil, err
	}
	_, _ = fmt.Fprintf(c.App.ErrWriter, "The certificate never expires. To revoke it: coracle certificate revoke --serial %s\n",
		issued.Serial)
	return id.KubeconfigWith(url, issued), nil
}

func defaultURL() string { return "https://" + server.DefaultConfig().Listen }

func rotateToken(c *cli.Context, where location) error {
	if err := refuseArguments(c); err != nil {
		return err
	}
	if where.datastore != "" {
		return rotateDatastoreToken(c, where)
	}
	return updateKubeconfig(c, where, credentials.Rotate)
}

func rotateDatastoreToken(c *cli.Context, where location) error {
	var id *credentials.Identity
	err := datastore.Use(c.Context, where.datastore, where.keyFile, func(cluster datastore.Cluster) (err error) {
		id, err = cluster.RotateToken(c.Context)
		return err
	})
	if err != nil {
		return err
	}
	if where.isOnDatastore {
		return updateKubeconfig(c, where, id.DeliverKubeconfig)
	}
	_, err = fmt.Fprintln(c.App.Writer, "The old token is refused from now on. "+
		"`coracle admin kubeconfig` prints a kubeconfig with the new one.")
	return err
}

// updateKubeconfig has update put a new token into the directory's kubeconfig, and tells the user.
func updateKubeconfig(c *cli.Context, where location, update func(ctx context.Context, dir *datadir.Dir, defaultURL string) error) error {
	return where.withDirectory(func(dir *datadir.Dir) error {
		if err := update(c.Context, dir, defaultURL()); err != nil {
			return err
		}
		_, err := fmt.Fprintf(c.App.Writer, "The old token is refused from now on. The new one is in %s.\n", dir.Path(datadir.Kubeconfig))
		return err
	})
}

// localURL returns the URL of the server on this machine.
func localURL(where location) (string, error) {
	address := defaultURL()
	if where.datastore != "" && !where.isOnDatastore {
		return address, nil
	}
	err := where.withDirectory(func(dir *datadir.Dir) error {
		address = credentials.AddressIn(dir, address)
		return nil
	})
	return address, err
}

func readIdentity(ctx context.Context, where location) (id *credentials.Identity, err error) {
	if where.datastore == "" {
		err = where.withDirectory(func(dir *datadir.Dir) (err error) {
			id, err = credentials.Read(dir)
			return err
		})
		return id, err
	}
	err = datastore.Use(ctx, where.datastore, where.keyFile, func(cluster datastore.Cluster) error {
		keys, err := cluster.Keys(ctx)
		if err != nil {
			return err
		}
		id, err = keys.Files.Identity()
		return err
	})
	return id, err
}

// kubeconfigFunc returns a kubeconfig for the server at url.
type kubeconfigFunc func(c *cli.Context, id *credentials.Identity, url string) ([]byte, error)

// kubeconfigCommand returns a command that prints what compose makes.
func kubeconfigCommand(name, usage string, compose kubeconfigFunc) *cli.Command {
	command := locationCommand(name, usage, func(c *cli.Context, where location) error {
		if err := refuseArguments(c); err != nil {
			return err
		}
		local, err := localURL(where)
		if err != nil {
			return err
		}
		id, err := readIdentity(c.Context, where)
		if err != nil {
			return err
		}
		given := cmp.Or(strings.TrimSpace(c.String("server")), local)
		address, err := url.Parse(given)
		if err != nil || address.Scheme != "https" || address.Host == "" || strings.ContainsAny(address.Host, ",;") {
			return fmt.Errorf("%s is no address such as https://192.0.2.1:6443", quote(given))
		}
		kubeconfig, err := compose(c, id, address.String())
		if err != nil {
			return err
		}
		_, err = c.App.Writer.Write(kubeconfig)
		return err
	})
	command.Flags = append(command.Flags,
		&cli.StringFlag{Name: "server", Usage: "the `URL` at which its user reaches the server", DefaultText: "the one on this machine"})
	return command
}
