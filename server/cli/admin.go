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
	rotate := placeCommand("rotate", "replace the administrator's token, whether or not the server runs", rotateToken)
	kubeconfig := kubeconfigCommand("kubeconfig", "print the administrator's kubeconfig", func(_ *cli.Context, id *credentials.Identity, url string) ([]byte, error) {
		return id.Kubeconfig(url), nil
	})
	return &cli.Command{
		Name: "admin", Usage: "rotate or recover the administrator's credential, from the data directory or the datastore", HideHelpCommand: true,
		Subcommands: []*cli.Command{rotate, kubeconfig},
	}
}

// CertificateCreate returns the `coracle certificate create` command.
func CertificateCreate() *cli.Command {
	command := kubeconfigCommand("create", "print a kubeconfig with a new client certificate", func(c *cli.Context, id *credentials.Identity, url string) ([]byte, error) {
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
		_, _ = fmt.Fprintf(c.App.ErrWriter, "The certificate never expires. To revoke it: coracle certificate revoke --serial %s\n", issued.Serial)
		return id.KubeconfigWith(url, issued), nil
	})
	command.Flags = append(command.Flags,
		&cli.StringFlag{Name: "user", Usage: "the `NAME` of its user (required)"},
		&cli.StringSliceFlag{Name: "group", Usage: "a `GROUP` that the user is in"})
	return command
}

func usualURL() string { return "https://" + server.DefaultConfig().Listen }

func rotateToken(c *cli.Context, at place) error {
	if err := refuseArguments(c); err != nil {
		return err
	}
	var id *credentials.Identity
	if at.datastore != "" {
		err := datastore.Use(c.Context, at.datastore, at.keyFile, func(cluster datastore.Cluster) (err error) {
			id, err = cluster.RotateToken(c.Context)
			return err
		})
		if err != nil {
			return err
		}
		if !at.isOnDatastore {
			_, err := fmt.Fprintln(c.App.Writer, "The old token is refused from now on. `coracle admin kubeconfig` prints a kubeconfig with the new one.")
			return err
		}
	}
	return at.withDirectory(func(dir *datadir.Dir) (err error) {
		if id == nil {
			err = credentials.Rotate(c.Context, dir, usualURL())
		} else {
			err = id.DeliverKubeconfig(c.Context, dir, usualURL())
		}
		if err == nil {
			_, err = fmt.Fprintf(c.App.Writer, "The old token is refused from now on. The new one is in %s.\n", dir.Path(datadir.Kubeconfig))
		}
		return err
	})
}

// identityAt also returns the URL of the server on this machine.
func identityAt(ctx context.Context, at place) (id *credentials.Identity, url string, err error) {
	if url = usualURL(); at.datastore == "" || at.isOnDatastore {
		err = at.withDirectory(func(dir *datadir.Dir) (err error) {
			if url = credentials.AddressIn(dir, url); at.datastore == "" {
				id, err = credentials.Read(dir)
			}
			return err
		})
	}
	if err != nil || at.datastore == "" {
		return id, url, err
	}
	err = datastore.Use(ctx, at.datastore, at.keyFile, func(cluster datastore.Cluster) error {
		keys, err := cluster.Keys(ctx)
		if err == nil {
			id, err = keys.Files.Identity()
		}
		return err
	})
	return id, url, err
}

func kubeconfigCommand(name, usage string, compose func(c *cli.Context, id *credentials.Identity, url string) ([]byte, error)) *cli.Command {
	command := placeCommand(name, usage, func(c *cli.Context, at place) error {
		if err := refuseArguments(c); err != nil {
			return err
		}
		id, local, err := identityAt(c.Context, at)
		if err != nil {
			return err
		}
		given := cmp.Or(strings.TrimSpace(c.String("server")), local)
		address, err := url.Parse(given)
		if err != nil || address.Scheme != "https" || address.Host == "" || strings.ContainsAny(address.Host, ",;") {
			return fmt.Errorf("%s is no address such as https://192.0.2.1:6443", quote(given))
		}
		kubeconfig, err := compose(c, id, address.String())
		if err == nil {
			_, err = c.App.Writer.Write(kubeconfig)
		}
		return err
	})
	command.Flags = append(command.Flags, &cli.StringFlag{Name: "server", Usage: "the `URL` at which its user reaches the server", DefaultText: "the one on this machine"})
	return command
}
