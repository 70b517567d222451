package volume

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
)

// A claim names the data to start from in two fields. dataSource is the older, and has no namespace.

// AlignDataSources drops the data sources that a claim cannot have, and copies what remains to the other field.
// On a create, old is empty.
func AlignDataSources(spec, old *corev1.PersistentVolumeClaimSpec) {
	if old.DataSourceRef == nil && isInOtherNamespace(spec.DataSourceRef) {
		spec.DataSourceRef = nil // that feature is off
	}
	source, ref := spec.DataSource, spec.DataSourceRef
	switch {
	case source == nil && ref != nil && !isInOtherNamespace(ref):
		spec.DataSource = withoutNamespace(ref)
	case source == nil || ref != nil:
	case old.DataSource == nil && !isClaim(source) && !isSnapshot(source):
		spec.DataSource = nil // on its own, the older field ignores other kinds
	default:
		spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name}
	}
}

func checkDataSources(errs *check.Errors, path *field.Path, spec *corev1.PersistentVolumeClaimSpec) {
	source, ref := spec.DataSource, spec.DataSourceRef
	if source != nil {
		checkDataSource(errs, path.Child("dataSource"), source)
	}
	if ref == nil {
		return
	}
	checkDataSource(errs, path.Child("dataSourceRef"), withoutNamespace(ref))
	if isInOtherNamespace(ref) {
		errs.DNSLabel(path.Child("dataSourceRef", "namespace"), *ref.Namespace)
	}
	if source != nil && (isInOtherNamespace(ref) || !equality.Semantic.DeepEqual(source, withoutNamespace(ref))) {
		errs.Invalid(path, field.OmitValueType{}, "dataSource and dataSourceRef must name the same object")
	}
}

func checkDataSource(errs *check.Errors, path *field.Path, source *corev1.TypedLocalObjectReference) {
	errs.NotEmpty(path.Child("name"), source.Name)
	errs.NotEmpty(path.Child("kind"), source.Kind)
	if group := ptr.Deref(source.APIGroup, ""); group != "" {
		errs.DNSSubdomain(path.Child("apiGroup"), group)
	} else if !isClaim(source) {
		errs.Invalid(path, source.Kind, "without an apiGroup, the kind must be PersistentVolumeClaim")
	}
}

func isClaim(source *corev1.TypedLocalObjectReference) bool {
	return ptr.Deref(source.APIGroup, "") == "" && source.Kind == "PersistentVolumeClaim"
}

func isSnapshot(source *corev1.TypedLocalObjectReference) bool {
	return ptr.Deref(source.APIGroup, "") == "snapshot.storage.k8s.io" && source.Kind == "VolumeSnapshot"
}

func isInOtherNamespace(ref *corev1.TypedObjectReference) bool {
	return ref != nil && ptr.Deref(ref.Namespace, "") != ""
}

func withoutNamespace(ref *corev1.TypedObjectReference) *corev1.TypedLocalObjectReference {
	return &corev1.TypedLocalObjectReference{APIGroup: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}
}
