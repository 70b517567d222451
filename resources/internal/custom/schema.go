package custom

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources/internal/document"
)

var errChanged = errors.New("the definition has changed meanwhile; try again")

// Changed returns the error for a request that a change to its definition overtook.
func (d *Definition) Changed(name string) error {
	return apierrors.NewConflict(schema.GroupResource{Group: d.Summary.Spec.Group, Resource: d.Summary.Spec.Names.Plural}, name, errChanged)
}

// readSchemas returns the schemas by their hashes, with their descriptions. Versions often share one.
func (d *Definition) readSchemas() (map[string]*structuralschema.Structural, error) {
	d.Cache.building.Lock()
	defer d.Cache.building.Unlock()
	whole, err := d.Read(context.Background(), d.Summary.Name) // others wait for the same result
	if err != nil {
		return nil, err
	}
	if whole == nil || whole.UID != d.Summary.UID || whole.Generation != d.Summary.Generation {
		return nil, d.Changed("")
	}
	schemas := map[string]*structuralschema.Structural{}
	for i, v := range d.Versions {
		if schemas[v.schemaHash()] != nil {
			continue
		}
		var internal apiextensions.JSONSchemaProps
		given := whole.Spec.Versions[i].Schema.OpenAPIV3Schema
		if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(given, &internal, nil); err != nil {
			return nil, err
		}
		if schemas[v.schemaHash()], err = structuralschema.NewStructural(&internal); err != nil {
			return nil, err
		}
	}
	return schemas, nil
}

// structure returns the version's schema without its descriptions, which are most of its size.
func (v *Version) structure() (*structuralschema.Structural, error) {
	d := v.Definition
	schemas, err := Cached(d, "schemas", func() (map[string]*structuralschema.Structural, error) {
		schemas, err := d.readSchemas()
		nodes := 0
		for _, s := range schemas {
			(&structuralschema.Visitor{Structural: func(node *structuralschema.Structural) bool {
				node.Description, node.Title = "", ""
				nodes++
				return true
			}}).Visit(s)
			err = errors.Join(err, defaulting.PruneDefaults(s))
		}
		d.Cache.setSize(d, nodes)
		return schemas, err
	})
	return schemas[v.schemaHash()], err
}

// Coerce drops from a client's object what its schema does not have, and sets the defaults. It returns the unknown and repeated fields.
func (v *Version) Coerce(obj *Object) (strictErrs []error, err error) {
	s, err := v.structure()
	if err != nil {
		return nil, err
	}
	if obj.Content == nil {
		obj.Content = map[string]any{}
	}
	unknown := pruning.PruneWithOptions(obj.Content, s, true, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	defaulting.PruneNonNullableNullsWithoutDefaults(obj.Content, s)
	malformed, inMetadata := objectmeta.CoerceWithOptions(nil, obj.Content,
		s, false, objectmeta.CoerceOptions{ReturnUnknownFieldPaths: true})
	if malformed != nil {
		return nil, apierrors.NewBadRequest(malformed.Error())
	}
	if err := obj.setDefaults(s); err != nil {
		return nil, err
	}
	strictErrs = slices.Concat(obj.strictErrs, document.UnknownFields(unknown), document.UnknownFields(inMetadata))
	obj.strictErrs = nil
	return strictErrs, nil
}

// prune is for an object from the store or from a conversion. It reports nothing, since no client sent the fields.
func (o *Object) prune(s *structuralschema.Structural) {
	pruning.Prune(o.Content, s, true)
	defaulting.PruneNonNullableNullsWithoutDefaults(o.Content, s)
	_ = objectmeta.Coerce(nil, o.Content, s, false, true) // it drops what is malformed
}
