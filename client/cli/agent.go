package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"github.com/urfave/cli/v2"

	"github.com/coracle/coracle/client/internal/agent"
)

const (
	// exitNeedsChange is EX_CONFIG of sysexits.h. The unit does not restart after it.
	exitNeedsChange = 78
	// agentGCPercent lowers the heap at which Go first collects from 4 MiB, which an agent would take hours to fill, to 1.
	agentGCPercent = 25

	dataDirFlag = "data-dir"
)

func variableFor(flag string) string {
	return "CORACLE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Agent returns the `coracle agent` command.
func Agent() *cli.Command {
	one := func(name, usage string) cli.Flag {
		return &cli.StringFlag{Name: name, Usage: usage, EnvVars: []string{variableFor(name)}}
	}
	many := func(name, usage string) cli.Flag {
		return &cli.StringSliceFlag{Name: name, Usage: usage, EnvVars: []string{variableFor(name)}}
	}
	command := &cli.Command{
		Name: "agent", Usage: "join a server as a board, and report on it until stopped",
		SkipFlagParsing: true, HideHelpCommand: true,
		Flags: []cli.Flag{
			many("server", "the server's `URL`, such as https://hub.local:6443, or a list of one cluster's servers (required)"),
			one(dataDirFlag, "keep the board's identity in `DIR` (required)"),
			one("token", "join with `TOKEN`, if the board has no identity or that is revoked"),
			one("name", "the Node's `NAME` (default: the host name, when joining)"),
			many("label", "give the Node the label `KEY=VALUE`"),
			many("advertise", "publish a `SERVICE`: mqtt=1883 is checked by TCP, and web=8080/healthz by HTTP"),
			one("advertise-address",
				"publish at `WHICH` address: an IP, a range or an interface (default: the one that leads to the server)"),
			one("check-interval", "check each service once in this `TIME` (default: 5s)"),
		},
	}
	command.Action = func(c *cli.Context) error {
		in, err := parse(command.Flags, c.Args().Slice())
		if errors.Is(err, pflag.ErrHelp) {
			cli.HelpPrinter(c.App.Writer, cli.CommandHelpTemplate, command)
			return nil
		}
		if err != nil {
			return exitWithoutRestart(err)
		}
		config, err := agentConfig(in, command.Flags)
		if err != nil {
			return exitWithoutRestart(err)
		}
		config.Logger = slog.New(slog.NewTextHandler(c.App.ErrWriter, nil))
		err = runAgent(c.Context, config)
		if agent.NeedsChange(err) {
			return exitWithoutRestart(err)
		}
		return sanitizeError(err)
	}
	return command
}

func exitWithoutRestart(err error) error {
	return cli.Exit("coracle: "+sanitizeError(err).Error(), exitNeedsChange)
}

func runAgent(ctx context.Context, config agent.Config) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(agentGCPercent)
	}
	signal.Ignore(syscall.SIGPIPE) // a log that nobody reads is no reason to leave the fleet
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills
	return agent.Run(ctx, config)
}

// applyEnvironment fills in the flags that are not given.
func applyEnvironment(in *invocation, flags []cli.Flag) error {
	for _, flag := range flags {
		name := flag.Names()[0]
		if in.values[name] != nil {
			continue
		}
		variable := variableFor(name)
		value := os.Getenv(variable)
		if name != dataDirFlag {
			value = strings.TrimSpace(value)
		}
		in.values[name] = []string{value}
		// Lists invite the plural, which would otherwise be silently ignored.
		for _, misspelled := range []string{variable + "S", "CORACLE_" + strings.ToUpper(strings.ReplaceAll(name, "-", ""))} {
			if value == "" && misspelled != variable && os.Getenv(misspelled) != "" {
				return fmt.Errorf("%s is not a setting; write %s", misspelled, variable)
			}
		}
	}
	return nil
}

func agentConfig(in *invocation, flags []cli.Flag) (config agent.Config, err error) {
	if len(in.args) > 0 {
		return config, errors.New("agent takes only flags")
	}
	if err := applyEnvironment(in, flags); err != nil {
		return config, err
	}
	if err := in.refuseOtherSeparators("server", "label"); err != nil {
		return config, err
	}
	config = agent.Config{
		Servers: splitList(in.values["server"]), Token: in.flag("token"), Name: in.flag("name"),
		Labels: map[string]string{}, Address: in.flag("advertise-address"), CheckInterval: agent.DefaultCheckInterval,
	}
	if config.DataDir, err = agent.ParseDataDir(in.flag(dataDirFlag)); err != nil {
		return config, fmt.Errorf("--data-dir: %w", err)
	}
	for _, label := range splitList(in.values["label"]) {
		key, value, hasValue := strings.Cut(label, "=")
		if earlier, isRepeated := config.Labels[key]; !hasValue || isRepeated && earlier != value {
			return config, fmt.Errorf("--label %q: want KEY=VALUE, and each key once", label)
		}
		config.Labels[key] = value
	}
	for _, text := range splitList(in.values["advertise"]) {
		service, err := agent.ParseService(text)
		if err != nil {
			return config, fmt.Errorf("--advertise %q: %w", text, err)
		}
		config.Services = append(config.Services, service)
	}
	if text := in.flag("check-interval"); text != "" {
		if config.CheckInterval, err = time.ParseDuration(text); err != nil {
			return config, fmt.Errorf("--check-interval %q is no time, such as 5s or 1m", text)
		}
	}
	return config, nil
}
