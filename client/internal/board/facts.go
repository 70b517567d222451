// Package board finds out what machine this is, and watches its addresses. It keeps no state, so any goroutine may call it.
package board

import (
	"cmp"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Info describes the machine. What cannot be read is left empty.
func Info() corev1.NodeSystemInfo {
	var system unix.Utsname
	_ = unix.Uname(&system)
	info := corev1.NodeSystemInfo{
		MachineID:       readFirst("/etc/machine-id", "/var/lib/dbus/machine-id"),
		BootID:          readFirst("/proc/sys/kernel/random/boot_id"),
		KernelVersion:   unix.ByteSliceToString(system.Release[:]),
		OSImage:         imageIn(readFirst("/etc/os-release", "/usr/lib/os-release")),
		OperatingSystem: runtime.GOOS,
		Architecture:    architectureOf(unix.ByteSliceToString(system.Machine[:])),
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		info.KubeletVersion = build.Main.Version
	}
	return info
}

// Capacity is the machine's CPUs and memory.
func Capacity() corev1.ResourceList {
	capacity := corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI)}
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if memory, err := proc.Meminfo(); err == nil && memory.MemTotalBytes != nil {
			capacity[corev1.ResourceMemory] = *resource.NewQuantity(int64(*memory.MemTotalBytes), resource.BinarySI)
		}
	}
	return capacity
}

func readFirst(paths ...string) string {
	for _, path := range paths {
		if content, _ := os.ReadFile(path); len(content) > 0 {
			return strings.TrimSpace(string(content))
		}
	}
	return ""
}

func imageIn(osRelease string) string {
	values, unescape := map[string]string{}, strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, "\\`", "`")
	for line := range strings.Lines(osRelease) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if len(value) > 1 && (value[0] == '"' || value[0] == '\'') {
			value = strings.TrimSuffix(value[1:], value[:1])
		}
		values[key] = unescape.Replace(value)
	}
	return cmp.Or(values["PRETTY_NAME"], strings.TrimSpace(values["NAME"]+" "+values["VERSION"]))
}

// architectureOf goes by the kernel, because a 32-bit build runs on 64-bit boards too.
func architectureOf(machine string) string {
	switch machine {
	case "x86_64":
		return "amd64"
	case "aarch64":
		return "arm64"
	}
	return runtime.GOARCH
}
