// Package cli has the commands that talk to a server over the network: agent, token, watch and certificate revoke.
// Each exported function returns a new command for main to list.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/pflag"
	"github.com/urfave/cli/v2"

	"github.com/coracle/coracle/client/internal/secret"
	"github.com/coracle/coracle/client/internal/transport"
)

// invocation is a command line that has been parsed, and where its output goes.
type invocation struct {
	args     []string
	values   map[string][]string
	client   *transport.Client
	out, err io.Writer
}

func (in *invocation) flag(name string) string { return strings.Join(in.values[name], ",") }

func (in *invocation) isOn(name string) bool { return in.flag(name) == "true" }

// printNote tells the user something that is not the command's result.
func (in *invocation) printNote(format string, args ...any) {
	_, _ = fmt.Fprintln(in.err, escapeControls(redact(fmt.Sprintf(format, args...)))) // there is nowhere to report a failure
}

// withKubectlFlags completes a command. Its flags may come anywhere and be written as in -ojson, which urfave/cli does not allow.
func withKubectlFlags(command *cli.Command, run func(context.Context, *invocation) error) *cli.Command {
	command.SkipFlagParsing, command.HideHelpCommand = true, true
	command.Flags = append(command.Flags,
		&cli.StringFlag{Name: "kubeconfig", Usage: "reach the server by `FILE` (default: $KUBECONFIG, or ~/.kube/config)"},
		&cli.StringFlag{Name: "context", Usage: "use the kubeconfig's context `NAME`"},
		&cli.StringSliceFlag{
			Name: "server", Usage: "use the server at `URL`, or the first of a list that works (default: the kubeconfig's)",
		})
	command.Action = func(c *cli.Context) error {
		in, err := parse(command.Flags, c.Args().Slice())
		if errors.Is(err, pflag.ErrHelp) {
			cli.HelpPrinter(c.App.Writer, cli.CommandHelpTemplate, command)
			return nil
		} else if err != nil {
			return sanitizeError(err)
		}
		in.out, in.err = c.App.Writer, c.App.ErrWriter
		inheritFlags(in, c)
		servers := splitList(in.values["server"])
		if len(servers) == 0 && in.values["server"] != nil {
			return errors.New("--server is empty")
		}
		if err := in.refuseOtherSeparators("server", "advertise"); err != nil {
			return err
		}
		if strings.ContainsAny(in.flag("namespace"), ",; ") {
			return errors.New("--namespace takes one name")
		}
		if in.client, err = transport.Load(in.flag("kubeconfig"), in.flag("context"), servers...); err != nil {
			return sanitizeError(err)
		}
		defer in.client.CloseIdleConnections()
		ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop) // a second signal kills
		return sanitizeError(run(ctx, in))
	}
	return command
}

// inheritFlags takes the flags that an enclosing command has parsed.
func inheritFlags(in *invocation, c *cli.Context) {
	for _, name := range []string{"kubeconfig", "context"} {
		for _, outer := range c.Lineage()[1:] {
			if in.flag(name) == "" && outer.Command != nil && outer.IsSet(name) {
				in.values[name] = []string{outer.String(name)}
			}
		}
	}
}

// withSubcommands completes a command with subcommands, whose flags may also come before their name.
func withSubcommands(command *cli.Command) *cli.Command {
	command.SkipFlagParsing = true
	command.Action = func(c *cli.Context) error {
		args := c.Args().Slice()
		var flags []cli.Flag
		for _, sub := range command.Subcommands {
			flags = append(flags, sub.Flags...)
		}
		set, _ := flagSet(flags)
		set.SetInterspersed(false)
		if err := set.Parse(args); errors.Is(err, pflag.ErrHelp) || err == nil && set.NArg() == 0 {
			return cli.ShowSubcommandHelp(c)
		} else if err != nil {
			return sanitizeError(err)
		}
		sub := command.Command(set.Arg(0))
		if sub == nil {
			return sanitizeError(fmt.Errorf("%s has no command %q", command.Name, set.Arg(0)))
		}
		at := len(args) - set.NArg()
		inner := cli.NewContext(c.App, nil, c)
		inner.Command = sub
		return sub.Run(inner, slices.Concat(args[at:at+1], args[:at], args[at+1:])...)
	}
	return command
}

func flagSet(flags []cli.Flag) (*pflag.FlagSet, map[string][]string) {
	set, values := pflag.NewFlagSet("", pflag.ContinueOnError), map[string][]string{}
	set.SetOutput(io.Discard)
	for _, flag := range flags {
		name := flag.Names()[0]
		if name == "help" || set.Lookup(name) != nil {
			continue
		}
		_, isSwitch := flag.(*cli.BoolFlag)
		_, isList := flag.(*cli.StringSliceFlag)
		take := func(value string) error {
			if name != dataDirFlag { // agent.ParseDataDir needs it untrimmed
				value = strings.TrimSpace(value) // a script that was saved on Windows ends each line in a carriage return
			}
			switch {
			case isSwitch && value != "true" && value != "false":
				return errors.New("must be true or false")
			case !isList && len(values[name]) > 0 && values[name][0] != value:
				return errors.New("it is given twice")
			case isList || len(values[name]) == 0:
				values[name] = append(values[name], value)
			}
			return nil
		}
		short := ""
		if i := slices.IndexFunc(flag.Names(), func(alias string) bool { return len(alias) == 1 }); i >= 0 {
			short = flag.Names()[i]
		}
		for _, long := range flag.Names() {
			if len(long) == 1 {
				continue
			}
			if isSwitch {
				set.BoolFuncP(long, short, "", take)
			} else {
				set.FuncP(long, short, "", take)
			}
			short = ""
		}
	}
	return set, values
}

func parse(flags []cli.Flag, args []string) (*invocation, error) {
	set, values := flagSet(flags)
	err := set.Parse(args)
	in := &invocation{args: set.Args(), values: values}
	for i, arg := range in.args {
		in.args[i] = strings.TrimSpace(arg)
	}
	return in, err
}

// refuseEmpty keeps a shell variable that is not set from widening what a command grants or revokes.
func (in *invocation) refuseEmpty(names ...string) error {
	for _, name := range names {
		if slices.Contains(in.values[name], "") {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}

// refuseOtherSeparators keeps several entries of a list from being read as one.
func (in *invocation) refuseOtherSeparators(names ...string) error {
	for _, name := range names {
		for _, entry := range splitList(in.values[name]) {
			if strings.ContainsFunc(entry, func(r rune) bool { return r == ';' || unicode.IsSpace(r) }) {
				return fmt.Errorf(
					"--%s has a semicolon or a space in an entry; put commas between entries, and a comment on a line of its own", name)
			}
		}
	}
	return nil
}

// sanitizeError makes an error fit for a terminal or a log, whatever the user or the server put in it.
func sanitizeError(err error) error {
	if err == nil {
		return nil
	}
	lines := strings.Split(redact(err.Error()), "\n")
	return errors.New(escapeControls(strings.Join(lines, "; ")))
}

func redact(text string) string {
	return regexp.MustCompile(secret.Prefix+`(?:join_\w{16,}|[A-Z2-7]{16,})`).ReplaceAllString(text, "<a token>")
}
