//go:build interop

package binary

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

func packaged(t *testing.T, binary string) string {
	dir := t.TempDir()
	outputOf(t, e2e.RepoRoot, []string{"DPKG_DEB_COMPRESSOR_LEVEL=1"}, "scripts/dist/package", dir, binary)
	return e2e.Must(filepath.Glob(dir + "/coracle_*_arm64.deb"))[0]
}

func TestInteropPackage(t *testing.T) {
	t.Parallel()
	program := buildRelease(t, "arm64")
	executable := e2e.Must(elf.Open(program))
	defer executable.Close()
	e2e.Equal(t, "it needs a loader", slices.ContainsFunc(executable.Progs, func(p *elf.Prog) bool {
		return p.Type == elf.PT_INTERP
	}), false)
	e2e.Equal(t, "it names the checkout",
		bytes.Contains(e2e.Must(os.ReadFile(program)), []byte(e2e.Must(filepath.Abs(e2e.RepoRoot))+"/server/")), false)
	deb := packaged(t, program)
	e2e.Equal(t, "a second package is the same", bytes.Equal(e2e.Must(os.ReadFile(deb)), e2e.Must(os.ReadFile(packaged(t, program)))), true)

	// The maintainer scripts keep to DPKG_ROOT, and start nothing there.
	root := t.TempDir()
	dpkg := func(args ...string) {
		outputOf(t, root, []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin"}, "dpkg", append([]string{
			"--root=" + root, "--log=" + root + "/log", "--force-script-chrootless,architecture,depends,not-root",
		}, args...)...)
	}
	content := func(path string) string {
		text, _ := os.ReadFile(filepath.Join(root, path))
		return string(text)
	}
	const config, agentConfig, wanted = "etc/coracle/config.yaml", "etc/coracle/agent.env", "etc/systemd/system/multi-user.target.wants"
	enabled := func() string {
		return strings.ReplaceAll(strings.Join(e2e.Must(filepath.Glob(filepath.Join(root, wanted, "*"))), " "),
			filepath.Join(root, wanted)+"/", "")
	}
	dpkg("--install", deb)
	e2e.Equal(t, "there are users", strings.HasPrefix(content("etc/passwd"), "coracle:") &&
		strings.Contains(content("etc/passwd"), "\ncoracle-agent:"), true)
	outputOf(t, root, nil, "systemctl", "--root="+root, "preset-all")
	e2e.Equal(t, "enabled unasked, by the package or a first boot", enabled(), "")
	e2e.Equal(t, "the mode of the file for a join token", e2e.Must(os.Stat(filepath.Join(root, agentConfig))).Mode(), 0o600)
	checkUnit(t, root, "coracle", "Type=notify", "WatchdogSec=2min")
	checkUnit(t, root, "coracle-agent", fmt.Sprint("RestartPreventExitStatus=", e2e.ExitNeedsChange), "EnvironmentFile=/"+agentConfig)
	checkSettings(t, emulated(t, "qemu-aarch64-static", "cortex-a53", root+"/usr/bin/coracle"), content(config))

	data := []string{
		"var/lib/coracle/coracle.db", "var/lib/coracle-backups/backup", "etc/coracle/manifests/own.yaml",
		"var/lib/coracle-agent/identity.json",
	}
	for _, path := range append(data, config, agentConfig) {
		e2e.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o700))
		e2e.Check(t, os.WriteFile(filepath.Join(root, path), []byte("mine"), 0o600))
	}
	outputOf(t, root, nil, "systemctl", "--root="+root, "enable", "coracle-agent")
	dpkg("--install", deb) // dpkg takes the same steps as for a newer version
	e2e.Equal(t, "settings after an upgrade", content(config)+content(agentConfig), "minemine")
	e2e.Equal(t, "enabled after an upgrade", enabled(), "coracle-agent.service")
	dpkg("--remove", "coracle")
	e2e.Equal(t, "settings after a removal", content(config), "mine")
	dpkg("--purge", "coracle")
	e2e.Equal(t, "what a purge leaves of the package", content(config)+content(agentConfig)+content("usr/bin/coracle")+enabled(), "")
	for _, path := range data {
		e2e.Equal(t, path+" after a purge", content(path), "mine")
	}
}

func checkUnit(t *testing.T, root, name string, ownLines ...string) {
	unit := root + "/usr/lib/systemd/system/" + name + ".service"
	// A misspelt line is only a warning, on the standard error.
	e2e.Equal(t, "complaints", outputOf(t, root, nil, "sh", "-c",
		`systemd-analyze verify --root="$0" --man=no --recursive-errors=no "$1.service" 2>&1`, root, name), "")
	outputOf(t, root, nil, "systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
	lines := strings.Split(string(e2e.Must(os.ReadFile(unit))), "\n")
	for _, line := range append(ownLines, "Restart=always", "StartLimitIntervalSec=0", "User="+name) {
		e2e.Equal(t, "the unit has "+line, slices.Contains(lines, line), true)
	}
}

// checkSettings starts a server with every setting that the file suggests, except its paths and address.
func checkSettings(t *testing.T, b e2e.Binary, settings string) {
	for line := range strings.Lines(settings) {
		if suggestion, ok := strings.CutPrefix(line, "#"); ok && suggestion[0] >= 'a' {
			settings += suggestion
		}
	}
	terminate(b.Serve(t, nil, "--config", e2e.WriteFile(t, settings), "--listen", "127.0.0.1:0",
		"--data-dir", t.TempDir(), "--manifests", t.TempDir(), "--backup-dir", t.TempDir()))
}
