package cli

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/coracle/coracle/server/internal/release"
)

// Version returns the `coracle version` command.
func Version() *cli.Command {
	return &cli.Command{
		Name:  "version",
		Usage: "print the version",
		Action: func(c *cli.Context) error {
			info := release.Info()
			_, err := fmt.Fprintf(c.App.Writer, "coracle %s (Kubernetes API %s.%s, %s, %s)\n",
				release.Version(), info.Major, info.Minor, info.GoVersion, info.Platform)
			return err
		},
	}
}
