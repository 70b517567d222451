package cli

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
)

// Admin returns the `coracle admin` command.
func Admin() *cli.Command {
	rotate := keysCommand("rotate", "replace the administrator's token, whether or not the server runs", func(c *cli.Context, dir *datadir.Dir) error {
		if err := credentials.Rotate(c.Context, dir, usualURL()); err != nil {
			return err
		}
		_, err := fmt.Fprintf(c.App.Writer, "The old token is refused from now on. The new one is in %s.\n", dir.Path(datadir.Kubeconfig))
		return err
	})
	kubeconfig := kubeconfigCommand("kubeconfig", "print the administrator's kubeconfig", func(_ *cli.Context, id *credentials.Identity, url string) ([]byte, error) {
		return id.Kubeconfig(url), nil
	})
	return &cli.Command{
		Name: "admin", Usage: "rotate or recover the administrator's credential, from the data directory", HideHelpCommand: true,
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

func keysCommand(name, usage string, action func(*cli.Context, *datadir.Dir) error) *cli.Command {
	return placeCommand(name, usage, func(c *cli.Context, at place) error {
		if err := refuseArguments(c); err != nil {
			return err
		}
		dir, err := datadir.Open(at.dataDir)
		if err != nil {
			return err
		}
		return errors.Join(action(c, dir), dir.Unlock())
	})
}

func kubeconfigCommand(name, usage string, compose func(c *cli.Context, id *credentials.Identity, url string) ([]byte, error)) *cli.Command {
	command := keysCommand(name, usage, func(c *cli.Context, dir *datadir.Dir) error {
		given := c.String("server")
		if given == "" {
			given = credentials.AddressIn(dir, usualURL())
		}
		address, err := url.Parse(given)
		if err != nil || address.Scheme != "https" || address.Host == "" {
			return fmt.Errorf("%q is no address such as https://192.0.2.1:6443", given)
		}
		id, err := credentials.Read(dir)
		if err != nil {
			return err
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
