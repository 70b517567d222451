package resources

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// switchSet turns resources on and off, by the names that kube-apiserver's --runtime-config takes.
type switchSet map[string]bool

// switchNames returns the names of the switches for a resource, from the one that counts most to the one that counts least.
func switchNames(r *Resource) []string {
	if r.isUnlisted() {
		r = r.stored
	}
	maturity := "api/ga"
	if strings.Contains(r.GroupVersion.Version, "beta") {
		maturity = "api/beta"
	}
	return []string{r.GroupVersion.String() + "/" + r.Plural, r.GroupVersion.String(), maturity, "api/all"}
}

func parseSwitches(given map[string]bool, known []*Resource) (switchSet, error) {
	valid := sets.New("api/alpha")
	for _, r := range known {
		valid.Insert(switchNames(r)...)
	}
	parsed := switchSet{}
	for _, spelling := range slices.Sorted(maps.Keys(given)) {
		name := strings.TrimPrefix(spelling, "/")
		if name == "api/v1" || strings.HasPrefix(name, "api/v1/") {
			name = strings.TrimPrefix(name, "api/")
		}
		if !valid.Has(name) {
			return nil, unknownSwitch(spelling, name, known)
		}
		if on, isRepeat := parsed[name]; isRepeat && on != given[spelling] {
			return nil, fmt.Errorf("%s is switched both on and off", name)
		}
		parsed[name] = given[spelling]
	}
	return parsed, nil
}

// isOn is true by default, except for a deprecated name.
func (s switchSet) isOn(r *Resource) bool {
	for _, name := range switchNames(r) {
		if on, isSet := s[name]; isSet {
			return on
		}
	}
	return r.Deprecation == ""
}

func unknownSwitch(spelling, name string, known []*Resource) error {
	versions, plurals := sets.New[string](), sets.New[string]()
	for _, r := range known {
		versions.Insert(r.GroupVersion.String())
		if strings.HasPrefix(name, r.GroupVersion.String()+"/") && !r.isUnlisted() {
			plurals.Insert(r.Plural)
		}
	}
	if len(plurals) > 0 {
		return fmt.Errorf("%q is an unknown resource; that version has %s", spelling, strings.Join(sets.List(plurals), ", "))
	}
	return fmt.Errorf("%q is an unknown version; these are known: %s", spelling, strings.Join(sets.List(versions), ", "))
}
