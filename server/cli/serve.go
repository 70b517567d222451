// Package cli holds the commands that run and look after a server: serve, backup, restore, check, admin and certificate create.
//
// Most flags are settings, which can also be given as CORACLE_* variables and, for serve, in a YAML file.
// Each call of a constructor such as [Serve] returns a new command with its own state, which is for one run.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
	"k8s.io/klog/v2"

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
		Before:          readSettings,
		Action:          func(c *cli.Context) error { return serve(c, config) },
	}
}

func serve(c *cli.Context, config server.Config) error {
	if err := refuseArguments(c); err != nil {
		return err
	}
	if err := requireLocation(config.DataDir, config.Datastore); err != nil {
		return err
	}
	// On a datastore, what is not set is the cluster's.
	if !c.IsSet("service-cluster-ip-range") {
		config.ServiceClusterIPRanges = nil
	}
	if !c.IsSet("service-node-port-range") {
		config.FirstNodePort, config.LastNodePort = 0, 0
	}
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	go newMemoryManager(&config, cgroupMemoryLimit).run(ctx)

	// Go would end the process at the first write to a closed standard output or error.
	signal.Ignore(syscall.SIGPIPE)
	stdout, stderr := newOutput(c.App.Writer), newOutput(c.App.ErrWriter)
	defer stdout.close()
	defer stderr.close()
	config.Logger = newLogger(stderr)
	// Libraries would write to the standard error themselves, in the middle of a request.
	slog.SetDefault(config.Logger)
	klog.SetSlogLogger(config.Logger)

	serving, reported := make(chan string, 1), make(chan struct{})
	waiting := make(chan error, 1)
	config.OnDatastoreWait = func(err error) {
		select {
		case waiting <- err:
		default:
		}
	}
	go func() {
		defer close(reported)
		systemdNotifier{logger: config.Logger, reminder: startReminder}.run(ctx, serving, waiting)
	}()
	defer awaitBriefly(reported)
	defer stop()
	return runServer(ctx, config, stdout, serving)
}

func runServer(ctx context.Context, config server.Config, stdout io.Writer, serving chan<- string) error {
	running, err := server.Start(ctx, config)
	if err != nil && ctx.Err() != nil {
		return nil //nolint:nilerr // told to stop while starting
	} else if err != nil {
		return err
	}
	steps, err := kubeconfigSteps(&config, running.URL())
	if err != nil {
		return errors.Join(err, running.Close())
	}
	_, _ = fmt.Fprintf(stdout, "Coracle is serving at %s. In another terminal:\n\n  %s\n  kubectl get namespaces\n\n",
		running.URL(), steps)
	serving <- running.URL()
	return running.Wait()
}

// kubeconfigSteps returns the commands that lead kubectl to a server.
func kubeconfigSteps(config *server.Config, url string) (string, error) {
	if config.DataDir == "" {
		return fmt.Sprintf("(umask 077; coracle admin kubeconfig --datastore URL --server %s > %s)\n  export KUBECONFIG=$PWD/%[2]s",
			shellWord(url), datadir.Kubeconfig), nil
	}
	kubeconfig, err := filepath.Abs(filepath.Join(config.DataDir, datadir.Kubeconfig))
	return "export KUBECONFIG=" + shellWord(kubeconfig), err
}

// shellWord quotes text if a shell would not take it as it is.
func shellWord(text string) string {
	if regexp.MustCompile(`^[\w./:-]+$`).MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
