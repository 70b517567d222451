package volume

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func filesWarnings(path *field.Path, s *corev1.VolumeSource) (warnings []string) {
	var names []string
	switch {
	case s.Secret != nil:
		names = keyFileNames(s.Secret.Items)
	case s.ConfigMap != nil:
		names = keyFileNames(s.ConfigMap.Items)
	case s.DownwardAPI != nil:
		names = downwardFileNames(s.DownwardAPI.Items)
	case s.Projected != nil:
		for i, projection := range s.Projected.Sources {
			if projection == (corev1.VolumeProjection{}) {
				warnings = append(warnings, fmt.Sprintf("%s: projects nothing", path.Child("projected", "sources").Index(i)))
			}
			names = append(names, listedFiles(projection)...)
			if projection.ServiceAccountToken != nil {
				names = append(names, projection.ServiceAccountToken.Path)
			}
		}
	}
	return append(warnings, overlapsWarnings(path, names)...)
}

// overlapsWarnings warns about pairs of files of which one is, or lies inside, the other. It reorders and changes names.
func overlapsWarnings(path *field.Path, names []string) (warnings []string) {
	const maxPairs = 16
	for i, name := range names {
		names[i] = strings.TrimRight(name, "/") + "/"
	}
	slices.Sort(names) // what lies inside a name now comes straight after it
	for i, outer := range names {
		for _, inner := range names[i+1:] {
			if !strings.HasPrefix(inner, outer) || len(warnings) == maxPairs {
				break
			}
			warnings = append(warnings,
				fmt.Sprintf("%s: the files %.256q and %.256q overlap", path, outer[:len(outer)-1], inner[:len(inner)-1]))
		}
	}
	slices.Sort(warnings)
	return slices.Compact(warnings)
}
