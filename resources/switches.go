package resources

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// switchNames returns the names of the switches for a resource, from the one that counts most to the one that counts least.
func switchNames(r *Resource) []string {
	if r.unlisted {
		r = r.stored
	}
	maturity := "api/ga"
	if strings.Contains(r.GroupVersion.Version, "beta") {
		maturity = "api/beta"
	}
	return []string{r.GroupVersion.String() + "/" + r.Plural, r.GroupVersion.String(), maturity, "api/all"}
}

// readSwitches takes the names that kube-apiserver's --runtime-config does.
func readSwitches(given map[string]bool, known []*Resource) (isOn func(*Resource) bool, err error) {
	valid := map[string]bool{"api/alpha": true}
	for _, r := range known {
		for _, name := range switchNames(r) {
			valid[name] = true
		}
	}
	switches := map[string]bool{}
	for _, spelling := range slices.Sorted(maps.Keys(given)) {
		name := strings.TrimPrefix(spelling, "/")
		if name == "api/v1" || strings.HasPrefix(name, "api/v1/") {
			name = strings.TrimPrefix(name, "api/")
		}
		if !valid[name] {
			return nil, unknownSwitch(spelling, name, known)
		}
		if on, isRepeat := switches[name]; isRepeat && on != given[spelling] {
			return nil, fmt.Errorf("%s is switched both on and off", name)
		}
		switches[name] = given[spelling]
	}
	return func(r *Resource) bool {
		for _, name := range switchNames(r) {
			if on, isSet := switches[name]; isSet {
				return on
			}
		}
		return r.Deprecation == ""
	}, nil
}

func unknownSwitch(spelling, name string, known []*Resource) error {
	var versions, plurals []string
	for _, r := range known {
		if versions = append(versions, r.GroupVersion.String()); strings.HasPrefix(name, r.GroupVersion.String()+"/") && !r.unlisted {
			plurals = append(plurals, r.Plural)
		}
	}
	list := func(names []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
	}
	if len(plurals) > 0 {
		return fmt.Errorf("%q is an unknown resource; that version has %s", spelling, list(plurals))
	}
	return fmt.Errorf("%q is an unknown version; these are known: %s", spelling, list(versions))
}
