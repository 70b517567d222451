package e2e

import (
	"context"
	"os/exec"
	"regexp"
	"strings"
)

// StockProgram runs a program from the PATH against a server. `make interop` puts the pinned ones there.
type StockProgram struct {
	Process
	Name, Home string
}

// Command prepares a run with the server's kubeconfig. args is split at spaces.
func (p StockProgram) Command(args string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(p.T.Context(), Timeout)
	p.T.Cleanup(cancel)
	command := exec.CommandContext(ctx, p.Name, strings.Fields(args)...)
	command.Env = []string{"KUBECONFIG=" + p.Kubeconfig, "HOME=" + p.Home}
	return command
}

// Run runs the program, checks its exit status, and matches its output against a regular expression.
func (p StockProgram) Run(exitCode int, args, input, pattern string) {
	p.T.Helper()
	command := p.Command(args)
	command.Stdin = strings.NewReader(input)
	out, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != exitCode || !regexp.MustCompile("(?s)"+pattern).Match(out) {
		p.T.Fatalf("%s %s: %v, want exit code %d and %q:\n%s", p.Name, args, err, exitCode, pattern, out)
	}
}
