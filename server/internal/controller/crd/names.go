package crd

import (
	"fmt"
	"slices"
)

// acceptedNames maps each name that has been given out to the definition that holds it.
type acceptedNames map[nameInGroup]string

// nameInGroup keeps kinds apart from the plurals, singulars and short names.
type nameInGroup struct {
	group, name string
	isKind      bool
}

func resourceName(d *definition, name string) nameInGroup {
	return nameInGroup{group: d.Spec.Group, name: name}
}

func kindName(d *definition, name string) nameInGroup {
	return nameInGroup{group: d.Spec.Group, name: name, isKind: true}
}

func (a acceptedNames) reserve(d *definition) {
	accepted := d.Status.AcceptedNames
	for _, name := range append([]string{accepted.Plural, accepted.Singular}, accepted.ShortNames...) {
		a[resourceName(d, name)] = d.Name
	}
	a[kindName(d, accepted.Kind)], a[kindName(d, accepted.ListKind)] = d.Name, d.Name
}

// grant accepts those of a definition's names that are free, and reports the last that is not. Short names go all or none.
func (a acceptedNames) grant(d *definition) condition {
	outcome := isTrue("NoConflicts", "no name is taken")
	isFree := func(name nameInGroup, reason string) bool {
		holder := a[name]
		if holder == "" || holder == d.Name {
			return true
		}
		outcome = isFalse(reason, fmt.Sprintf("%q is taken by %s", name.name, holder))
		return false
	}
	take := func(accepted *string, wanted nameInGroup, reason string) {
		if *accepted != wanted.name && isFree(wanted, reason) {
			*accepted = wanted.name
		}
	}
	wanted, accepted := d.Spec.Names, &d.Status.AcceptedNames
	take(&accepted.Plural, resourceName(d, wanted.Plural), "PluralConflict")
	take(&accepted.Singular, resourceName(d, wanted.Singular), "SingularConflict")
	if slices.Equal(accepted.ShortNames, wanted.ShortNames) ||
		!slices.ContainsFunc(wanted.ShortNames, func(name string) bool { return !isFree(resourceName(d, name), "ShortNamesConflict") }) {
		accepted.ShortNames = wanted.ShortNames
	}
	take(&accepted.Kind, kindName(d, wanted.Kind), "KindConflict")
	take(&accepted.ListKind, kindName(d, wanted.ListKind), "ListKindConflict")
	accepted.Categories = wanted.Categories
	return outcome
}
