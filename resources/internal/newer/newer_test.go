package newer

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestTheTableIsForTheModulesInUse(t *testing.T) {
	modules, err := os.ReadFile("../../../go.mod")
	if err != nil || !strings.Contains(string(modules), "\tk8s.io/api "+linkedVersion+"\n") {
		t.Errorf("the table is for %s, which go.mod does not have (%v); run make generate", linkedVersion, err)
	}
}

func TestNoNewerFieldIsInAMapOrInATypeThatContainsItself(t *testing.T) {
	hasNewer := func(goType reflect.Type) bool { return membersOf(goType, map[reflect.Type][]member{}) != nil }
	seen := map[reflect.Type]bool{}
	var visit func(goType reflect.Type, parents []reflect.Type)
	visit = func(goType reflect.Type, parents []reflect.Type) {
		if slices.Contains(parents, goType) && hasNewer(goType) || goType.Kind() == reflect.Map && hasNewer(goType.Elem()) {
			t.Errorf("%s has a newer field where none is looked for", goType)
		}
		if seen[goType] {
			return
		}
		seen[goType], parents = true, append(parents, goType)
		switch goType.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			visit(goType.Elem(), parents)
		case reflect.Struct:
			for field := range goType.Fields() {
				visit(field.Type, parents)
			}
		}
	}
	visit(reflect.TypeFor[apiextensionsv1.CustomResourceDefinition](), nil)
	for _, goType := range scheme.Scheme.AllKnownTypes() {
		visit(goType, nil)
	}
}
