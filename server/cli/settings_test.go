package cli

import (
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

// settingAfter runs a command as far as its action, and returns what a setting has come to, or else the error's text.
func settingAfter(t *testing.T, command *cli.Command, name string, args ...string) (got string) {
	command.Action = func(c *cli.Context) error {
		got = "=" + c.String(name)
		return nil
	}
	app := &cli.App{Commands: []*cli.Command{command}, Writer: io.Discard, ErrWriter: io.Discard}
	if err := app.RunContext(t.Context(), append([]string{"coracle", command.Name}, args...)); err != nil {
		return err.Error()
	}
	return got
}

// wantSetting gives a value as a flag, as a variable and in the file. want is "=" and the value, or a part of an error.
func wantSetting(t *testing.T, name, given, want string) {
	t.Helper()
	if err := os.WriteFile("config.yaml", []byte(name+": "+strconv.Quote(given)+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	results := map[string]string{
		"flag": settingAfter(t, Serve(), name, "--"+name, given),
		"file": settingAfter(t, Serve(), name, "--config", "config.yaml"),
	}
	t.Setenv(variableOf(name), given)
	results["variable"] = settingAfter(t, Serve(), name)
	t.Setenv(variableOf(name), "")
	for way, got := range results {
		if isValue := strings.HasPrefix(want, "="); isValue && got != want || !isValue && (got[0] == '=' || !strings.Contains(got, want)) {
			t.Errorf("%s %q as a %s: got %q, want %q", name, given, way, got, want)
		}
	}
}

func TestAPathMeansWhatItSaysOrIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	var paths []string
	for _, flag := range Serve().Flags {
		usage := flag.(*cli.GenericFlag).Usage
		if flag.Names()[0] != "config" && (strings.Contains(usage, "`DIR`") || strings.Contains(usage, "`FILE`")) {
			paths = append(paths, flag.Names()[0])
		}
	}
	for _, name := range paths {
		wantSetting(t, name, "~/coracle", "only a shell")
		wantSetting(t, name, "/var/lib/coracle\r", "=/var/lib/coracle")
	}
	for given, want := range map[string]string{
		"~": "only a shell", "~pi/x": "only a shell", "$HOME/x": "variable", "/srv/${USER}/x": "variable", "$(pwd)/x": "variable",
		"/srv/{{ name }}": "variable", "%h/x": "variable", "%APPDATA%/x": "variable",
		`"/srv/x"`: "quotes", "“/srv/x”": "quotes", "--listen": "flag", "=/x": "missing",
		`/my\ disk`: "backslash", "/x # data": "comment", "/x/*.yaml": "pattern", "/a,/b": "list", "/a:/b": "list", "off": "no path",
		"\ufeff/x": "invisible", "/a\n/b": "invisible", "s3://bucket/x": "URL",
		" /my disk/é\u00a0": "=/my disk/é", "./~/x": "=./~/x", "a~/50%/c$/d#e,f:g": "=a~/50%/c$/d#e,f:g", "./off": "=./off",
	} {
		wantSetting(t, "data-dir", given, want)
	}
}

func TestADirectoryWithAnOddNameIsNotLeftBehind(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dir := range []string{"~/x", "$HOME", "data\r"} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for given, want := range map[string]string{
		"~/x": `write "./~/x"`, "$HOME/x": `write "./$HOME/x"`, "./$HOME/x": "=./$HOME/x", "data\r": `rename it to "data"`,
	} {
		wantSetting(t, "data-dir", given, want)
	}
}

func TestAnAmountOrAListMeansWhatItSaysOrIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, cases := range map[string]map[string]string{
		"history-size": {
			"64": "64Mi", "64B": "unit", "0.5": "unit", "64m": "size such", "64n": "size such", "6 4Mi": "size such", "1,5Gi": "size such",
			"99999Pi": "size such", "64 MiB\r": "=64Mi", "1.5Gi": "=1536Mi", "67108864": "=64Mi", "1Ki": "=1Ki",
		},
		"backup-interval": {
			"24": "24h", "1440": "unit", "86400": "=24h0m0s", "7d": "=168h0m0s", "1d12h\r": "=36h0m0s", "1d-1h": "duration",
		},
		"event-ttl":               {"1": "unit", "1s": "=1s", "600": "=10m0s", "1M": "duration"},
		"history-age":             {"10": "unit"},
		"ping-interval":           {"15\r": "=15s", "0": "duration"},
		"backup-keep":             {"7\r": "=7", "1.000": "whole number"},
		"listen":                  {":6443\r": "=:6443", "0.0.0.0:": "missing port", "6443": "missing port", ":1,:2": "HOST:PORT"},
		"service-node-port-range": {"100 - 200\r": "=100-200", "100-200 300": "range of ports"},
		"tls-san":                 {"a, b\r\nc\r": "=a,b,c", "a;b": "commas"},
	} {
		for given, want := range cases {
			wantSetting(t, name, given, want)
		}
	}
}

func TestVariablesThatSayNothingOrAreMisspelled(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("config.yaml", []byte("backup-dir: /b\nin-memory: &a [events]\ntls-san: *a\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("CORACLE_BACKUP_DIR", "\r")
	t.Setenv("CORACLE_PORT", "tcp://192.0.2.1:443")
	for name, want := range map[string]string{"backup-dir": "=/b", "tls-san": "=events"} {
		if got := settingAfter(t, Serve(), name, "--config", "config.yaml"); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
	t.Setenv("CORACLE_BACKUPDIR", "/b")
	if got := settingAfter(t, Serve(), "backup-dir"); !strings.Contains(got, "write CORACLE_BACKUP_DIR") {
		t.Error(got)
	}
}

func TestTheOtherCommandsCheckTheirPaths(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, args := range [][]string{
		{"check", "--data-dir", "~/x"}, {"restore", "--data-dir=$HOME/x", "file"}, {"backup", "--data-dir", "d", "~/file"},
		{"backup", "--data-dir", "d", "file\r"}, {"backup", "--data-dir", "d", "-"},
		{"check", "--data-dir", "d", "--encryption-key-file", "~/k"},
	} {
		app := &cli.App{Commands: []*cli.Command{Check(), Restore(), Backup()}, Writer: io.Discard}
		err := app.RunContext(t.Context(), append([]string{"coracle"}, args...))
		if err == nil || !regexp.MustCompile(`in full|white space|like a flag`).MatchString(err.Error()) {
			t.Errorf("%q: %v", args, err)
		}
	}
}

func TestANoBreakSpaceInTheFileIsNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("config.yaml", []byte("# pasted\ndata-dir:\u00a0/d\nevent-ttl: 1h\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	got := settingAfter(t, Serve(), "data-dir", "--config", "config.yaml")
	if !strings.Contains(got, "line 2 has a tab or a no-break space") {
		t.Error(got)
	}
}
