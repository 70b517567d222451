// Package cli holds the commands that run and look after a server.
package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/internal/datadir"
)

// Serve returns the `coracle serve` command.
func Serve() *cli.Command {
	config := server.DefaultConfig()
	return &cli.Command{
		Name:            "serve",
		Usage:           "serve the API until stopped",
		HideHelpCommand: true,
		Flags:           serveFlags(&config),
		Before:          func(c *cli.Context) error { return errors.Join(applyListVariables(c), applyConfigFile(c)) },
		Action:          func(c *cli.Context) error { return serve(c, config) },
	}
}

func serve(c *cli.Context, config server.Config) error {
	if c.Args().Present() {
		return fmt.Errorf("serve takes only flags, not %q", c.Args().First())
	}
	if config.DataDir == "" {
		return errors.New("say where the data goes, with --data-dir DIR")
	}
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	go tendMemory(ctx)

	config.Logger = slog.New(slog.NewTextHandler(c.App.ErrWriter, nil))
	running, err := server.Start(ctx, config)
	if err != nil && ctx.Err() != nil {
		return nil // told to stop while starting
	} else if err != nil {
		return err
	}
	kubeconfig, err := filepath.Abs(filepath.Join(config.DataDir, datadir.Kubeconfig))
	if err != nil {
		return errors.Join(err, running.Close())
	}
	_, _ = fmt.Fprintf(c.App.Writer, "Coracle is serving at %s. In another terminal:\n\n  export KUBECONFIG=%s\n  kubectl get namespaces\n\n",
		running.URL(), shellWord(kubeconfig))
	return running.Wait()
}

// shellWord quotes text if a shell would not take it as it is.
func shellWord(text string) string {
	if regexp.MustCompile(`^[\w./-]+$`).MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
