// Package release says which version of Coracle this is, and which version of Kubernetes it stands in for.
package release

import (
	"runtime"
	"runtime/debug"
	"strings"

	"k8s.io/apimachinery/pkg/version"
)

const (
	module = "github.com/coracle/coracle"
	// kubernetesMinor is the release of kube-apiserver whose answers the tests hold Coracle to.
	kubernetesMinor = "34"
)

// Version is the module version that the Go toolchain recorded, or "devel".
func Version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(build.Deps, &build.Main) {
			if m.Path == module && strings.HasPrefix(m.Version, "v") {
				return m.Version
			}
		}
	}
	return "devel"
}

// Info is the answer to /version. Clients compare gitVersion with Kubernetes releases, so Coracle's own is only a suffix.
func Info() version.Info {
	return version.Info{
		Major: "1", Minor: kubernetesMinor,
		GitVersion: "v1." + kubernetesMinor + ".0+coracle." + strings.ReplaceAll(Version(), "+", "."),
		GoVersion:  runtime.Version(), Compiler: runtime.Compiler, Platform: runtime.GOOS + "/" + runtime.GOARCH,
	}
}
