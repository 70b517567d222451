package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	clientcli "github.com/coracle/coracle/client/cli"
	servercli "github.com/coracle/coracle/server/cli"
)

// RunOffline runs backup, restore or check on a directory, and returns all that it printed.
func RunOffline(t *testing.T, command, dir string, args ...string) (string, error) {
	var out bytes.Buffer
	app := &cli.App{
		Writer: &out, ErrWriter: &out, HideHelp: true, HideVersion: true,
		Commands: []*cli.Command{servercli.Backup(), servercli.Restore(), servercli.Check()},
	}
	for _, c := range app.Commands {
		c.HideHelp = true // the library shares its help flag between parallel tests
	}
	err := app.RunContext(t.Context(), append([]string{"coracle", command, "--data-dir", dir}, args...))
	return out.String(), err
}

// MustRunOffline is RunOffline for a command that must succeed.
func MustRunOffline(t *testing.T, command, dir string, args ...string) string {
	t.Helper()
	out, err := RunOffline(t, command, dir, args...)
	Check(t, err)
	Equal(t, "progress without a terminal", strings.ContainsAny(out, "\r\x1b"), false)
	return out
}

// FilesUnder returns the content of each file under a directory, by relative path.
func FilesUnder(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	Check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = string(Must(os.ReadFile(filepath.Join(dir, name))))
		}
		return err
	}))
	return files
}

// CLI runs the client's commands in this process, with one kubeconfig.
type CLI struct {
	T          *testing.T
	Kubeconfig string
}

// CLI returns the client's commands with the administrator's kubeconfig.
func (c *Cluster) CLI() CLI {
	return CLI{c.T, WriteFile(c.T, string(c.Server.Kubeconfig()))}
}

// RunTo runs a command line. The word FILE stands for the kubeconfig; without it, --kubeconfig is added.
func (o CLI) RunTo(ctx context.Context, out, remarks io.Writer, line string) error {
	app := &cli.App{
		Name: "coracle", Writer: out, ErrWriter: remarks, HideHelp: true,
		Commands: []*cli.Command{clientcli.Token(), clientcli.Watch(), clientcli.RevokeCertificate()},
	}
	for _, command := range slices.Concat(app.Commands, app.Commands[0].Subcommands) {
		command.HideHelp = true // the help flag is one variable, which parallel tests would share
	}
	if !strings.Contains(line, "FILE") {
		line += " --kubeconfig FILE"
	}
	args := strings.Fields("coracle " + line)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "FILE", o.Kubeconfig)
	}
	return app.RunContext(ctx, args)
}

// Run runs a command that must succeed, and returns its standard output and standard error.
func (o CLI) Run(line string) (out, remarks string) {
	o.T.Helper()
	var stdout, stderr bytes.Buffer
	Check(o.T, o.RunTo(o.T.Context(), &stdout, &stderr, line))
	return stdout.String(), stderr.String()
}

// Fails runs a command that must print nothing and fail with the given text. It returns the error's message.
func (o CLI) Fails(line, saying string) string {
	o.T.Helper()
	ctx, cancel := context.WithTimeout(o.T.Context(), Timeout)
	defer cancel()
	var out bytes.Buffer
	err := o.RunTo(ctx, &out, &out, line)
	if err == nil || !strings.Contains(err.Error(), saying) || out.Len() > 0 {
		o.T.Fatalf("%s: printed %q and gave %v, want an error with %q", line, out.String(), err, saying)
	}
	return err.Error()
}

// SpecOf returns an object's spec as JSON, without the hash of a token.
func (c *Cluster) SpecOf(path string) string {
	var stored struct{ Spec json.RawMessage }
	Check(c.T, json.Unmarshal(c.Expect(http.StatusOK, http.MethodGet, path, "").Body, &stored))
	return regexp.MustCompile(`"sha256":"\w+",`).ReplaceAllString(string(stored.Spec), "")
}
