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
	"github.com/coracle/coracle/server/internal/controller"
	"github.com/coracle/coracle/server/internal/datadir"
)

// Serve returns the `coracle serve` command.
func Serve() *cli.Command {
	config := server.DefaultConfig()
	return &cli.Command{
		Name:            "serve",
		Usage:           "serve the API until stopped",
		HideHelpCommand: true,
		Flags: []cli.Flag{
			setting("data-dir", "keep the database and credentials in `DIR` (required)", text{&config.DataDir}),
			setting("listen", "serve on `HOST:PORT`", text{&config.Listen}),
			configFlag(),
			setting("event-ttl", "delete an Event after this `DURATION` without a change", duration{&config.EventTTL}),
			setting("history-age", "keep superseded versions for this `DURATION`", duration{&config.HistoryAge}),
			setting("history-size", "keep at most this `SIZE` of superseded versions", size{&config.HistoryBytes}),
			setting("min-request-timeout", "end a watch without a timeout after 1 to 2 times this `DURATION`", duration{&config.MinRequestTimeout}),
			setting("ping-interval", "ping each `DURATION`, and drop a peer that is silent for three", duration{&config.PingInterval}),
			setting("stall-timeout", "drop a client that holds up a request for this `DURATION`", duration{&config.StallTimeout}),
			setting("max-requests-inflight", "serve at most `N` reads and N writes at once", count{&config.MaxRequestsInFlight}),
			setting("max-watches", "keep at most `N` watches open", count{&config.MaxWatches}),
			setting("runtime-config", "switch versions and resources on or off, as in `batch/v1/jobs=false`", &list{config: &config, apply: setSwitches}),
			setting("disable-controllers", "turn off the controllers with these `NAMES`: "+strings.Join(controller.Optional(), ", "),
				&list{config: &config, apply: disableControllers}),
			setting("service-cluster-ip-range", "give Services addresses from this `CIDR`, or from one of each family",
				&list{config: &config, apply: setServiceRanges, fallback: config.ServiceClusterIPRanges[0].String()}),
			setting("service-node-port-range", "give Services node ports from `FIRST-LAST`", portRange{&config.FirstNodePort, &config.LastNodePort}),
			setting("proxy-allow", "let proxies and logs reach these `KINDS` of address: loopback, link-local", &list{config: &config, apply: setProxyAllow}),
			setting("kubelet-certificate-authority", "verify kubelets against this PEM `FILE`", text{&config.KubeletCA}),
			setting("kubelet-client-certificate", "show kubelets the certificate in this PEM `FILE`", text{&config.KubeletClientCertificate}),
			setting("kubelet-client-key", "the PEM `FILE` with that certificate's key", text{&config.KubeletClientKey}),
		},
		Before: func(c *cli.Context) error { return errors.Join(applyListVariables(c), applyConfigFile(c)) },
		Action: func(c *cli.Context) error { return serve(c, config) },
	}
}

func disableControllers(config *server.Config, names []string) error {
	config.DisabledControllers = names
	return nil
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
