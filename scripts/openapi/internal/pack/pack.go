// Package pack turns the output of openapi-gen into the archive that the server embeds:
// one compressed file for each type, so that any one can be read alone. Its two lines are the schemas for
// OpenAPI v2 and v3, which are so alike that the second takes next to no room.
package pack

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"io"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/kube-openapi/pkg/builder3/util"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/handler"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// Main writes the archive to standard output.
func Main(definitions common.GetOpenAPIDefinitions) {
	if err := write(os.Stdout, definitions); err != nil {
		log.Fatal(err)
	}
}

func write(out io.Writer, definitions common.GetOpenAPIDefinitions) error {
	kinds := kindsByModel()
	v2, v3 := map[string]*spec.Schema{}, map[string]*spec.Schema{}
	for name, definition := range definitions(refsUnder("#/definitions/")) {
		schema := definition.Schema
		if kind, isOwn := strings.CutPrefix(name, "internal.coracle.v1."); isOwn && schema.Properties["apiVersion"].Type != nil {
			kinds[name] = &groupVersionKind{"coracle.internal", "v1", kind}
		}
		if older, ok := schema.Extensions[common.ExtensionV2Schema].(spec.Schema); ok {
			schema = older
		}
		v2[name] = withKind(handler.PruneDefaultsSchema(&schema), kinds[name])
	}
	for name, definition := range definitions(refsUnder("#/components/schemas/")) {
		delete(definition.Schema.Extensions, common.ExtensionV2Schema)
		v3[name] = withKind(util.WrapRefs(&definition.Schema), kinds[name])
	}

	archive := zip.NewWriter(out)
	for _, name := range slices.Sorted(maps.Keys(v3)) {
		file, err := archive.Create(name)
		if err != nil {
			return err
		}
		lines := json.NewEncoder(file)
		if err := errors.Join(lines.Encode(v2[name]), lines.Encode(v3[name])); err != nil {
			return err
		}
	}
	return archive.Close()
}

func refsUnder(prefix string) common.ReferenceCallback {
	return func(name string) spec.Ref { return spec.MustCreateRef(prefix + name) }
}

type groupVersionKind struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

// kindsByModel gives a type that every group registers, such as DeleteOptions, the kind it has in the core group.
func kindsByModel() map[string]*groupVersionKind {
	kinds := map[string]*groupVersionKind{}
	known := runtime.NewScheme()
	utilruntime.Must(errors.Join(scheme.AddToScheme(known), apiextensionsv1.AddToScheme(known)))
	for gvk := range known.AllKnownTypes() {
		name, err := known.ToOpenAPIDefinitionName(gvk)
		if err == nil && gvk.Version != runtime.APIVersionInternal && (kinds[name] == nil || gvk.Group == "" && gvk.Version == "v1") {
			kinds[name] = &groupVersionKind{gvk.Group, gvk.Version, gvk.Kind}
		}
	}
	return kinds
}

func withKind(schema *spec.Schema, kind *groupVersionKind) *spec.Schema {
	if kind != nil {
		schema.AddExtension("x-kubernetes-group-version-kind", []*groupVersionKind{kind})
	}
	return schema
}
