package apps

import (
	"bytes"
	"reflect"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// ControllerRevisions defines ControllerRevision.
func ControllerRevisions() *define.Erased {
	type T = *appsv1.ControllerRevision
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: appsv1.SchemeGroupVersion, Kind: "ControllerRevision", Plural: "controllerrevisions",
			Namespaced: true,
		},
		ValidateCreate: func(r T) field.ErrorList {
			if revisionData(r) == nil {
				return field.ErrorList{field.Required(field.NewPath("data"), "must be a JSON object")}
			}
			return nil
		},
		Validate: func(r T) field.ErrorList {
			return apivalidation.ValidateNonnegativeField(r.Revision, field.NewPath("revision"))
		},
		Update: define.Update[T]{Prepare: keepStoredBytes, Validate: func(r, old T) field.ErrorList {
			var errs check.Errors
			errs.Immutable(field.NewPath("data"), string(r.Data.Raw), string(old.Data.Raw))
			return errs.List()
		}},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Controller", "The object whose history this is part of.", controllerName),
			define.NewColumn("Revision", "Its place in that history.", func(r T) int64 { return r.Revision }),
			define.AgeColumn[T](),
		},
	}.Erase()
}

// revisionData returns nil if the data is no JSON object.
func revisionData(r *appsv1.ControllerRevision) (data map[string]any) {
	if kjson.UnmarshalCaseSensitivePreserveInts(r.Data.Raw, &data) != nil {
		return nil
	}
	return data
}

// keepStoredBytes puts back the stored bytes of data that is the same but for spaces and the order of keys.
// A patch may change those, and controllers compare the bytes.
func keepStoredBytes(r, old *appsv1.ControllerRevision) {
	if !bytes.Equal(r.Data.Raw, old.Data.Raw) && reflect.DeepEqual(revisionData(r), revisionData(old)) {
		r.Data = old.Data
	}
}

func controllerName(r *appsv1.ControllerRevision) string {
	owner := metav1.GetControllerOf(r)
	if owner == nil {
		return "<none>"
	}
	return strings.ToLower(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind().String()) + "/" + owner.Name
}
