// Package define is the vocabulary in which the API group packages describe their resources.
package define

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Object is a pointer to an API type that has object metadata.
type Object interface {
	runtime.Object
	metav1.Object
}

// Traits are the parts of a resource that do not depend on its Go type.
type Traits struct {
	GroupVersion schema.GroupVersion
	Kind, Plural string
	ShortNames   []string
	Categories   []string
	Namespaced   bool
	// ValidName is the rule for names. The default is a DNS subdomain.
	ValidName apivalidation.ValidateNameFunc

	// Confidential keeps the values of an object out of errors. Its own validation must quote none.
	Confidential bool
	// PlainFinalizers allows finalizers whose names have no domain.
	PlainFinalizers bool
	// CountsGenerations starts metadata.generation at 1, and raises it when the spec changes.
	// An Update's Prepare may raise it for other reasons.
	CountsGenerations bool

	// Revokes marks objects that take rights away. They can be created on a full disk.
	Revokes bool

	// CreateOnUpdate lets a PUT create the object.
	CreateOnUpdate bool
	// UpdateNeedsVersion refuses an update that has no resourceVersion.
	UpdateNeedsVersion bool
	// DeleteReturnsObject answers a delete with the object instead of a Status.
	DeleteReturnsObject bool
	// DeleteOneByOne leaves out the deletecollection verb.
	DeleteOneByOne bool
	// DeletesAlong names the resources whose object of the same name goes when this one has gone.
	DeletesAlong []schema.GroupResource
	// OwnsNothing ignores the propagation policy of a delete.
	OwnsNothing bool
	// OrphansByDefault keeps the dependents when a delete names no propagation policy.
	OrphansByDefault bool
	// OrphanWarnings go with such a delete.
	OrphanWarnings []string
}

// Resource describes a resource whose objects have type T. Every function is optional, and they run in
// the order given here. The pipeline handles object metadata itself. Where there is no old object, old is nil.
type Resource[T Object] struct {
	Traits

	// Default fills in what a client left out, before its fields are recorded as the client's.
	Default func(obj T)
	// Admit may change an object in the light of others, or refuse it. Subresources skip it.
	// A Refusal becomes a Forbidden Status.
	Admit func(c Cluster, obj, old T) error
	// PrepareCreate sets and clears what is the server's to decide.
	PrepareCreate func(obj T)
	// ValidateCreate runs on creates only.
	ValidateCreate func(obj T) field.ErrorList
	// Validate runs on every create and update, through subresources too.
	Validate func(obj T) field.ErrorList
	// Warn returns remarks on an object that is valid but unwise. Subresources skip it.
	Warn func(obj, old T) []string
	// Vet is as Admit, but sees the valid object and must not change it.
	Vet func(c Cluster, obj, old T) error

	// Update is the rule for writes to the resource itself.
	Update       Update[T]
	Subresources []Subresource[T]
	// Scale, if set, gives the resource a scale subresource.
	Scale func(obj T) Scale
	// ReplicasAt is the path of what that sets. The default is spec.replicas.
	ReplicasAt []string
	// PodTemplate, if set, has the pods that an object would make checked for pod security. It may return nil.
	PodTemplate func(obj T) *corev1.PodTemplateSpec
	// Claims names what no two objects may hold at once, such as an address. The commit enforces that.
	Claims func(obj T) []string
	// Uses names other objects of its namespace, as RESOURCE/NAME, so that their users can be found without a scan.
	Uses func(obj T) []string

	// GracePeriod returns the seconds for which a deleted object stays. The client may have asked for some.
	GracePeriod func(obj T, asked *int64) int64
	// BeginDelete sees the object once it has its deletion timestamp. An error forbids the delete.
	BeginDelete func(obj T) error
	// Lingers keeps a deleted object for a reason other than metadata.finalizers.
	Lingers func(obj T) bool

	// Fields returns the values that field selectors can test, besides name and namespace.
	Fields func(obj T) map[string]string
	// FieldAliases gives some of those a second name.
	FieldAliases  map[string]string
	Columns       []Column[T]
	RowConditions func(obj T) []metav1.TableRowCondition

	// New returns an empty object. Erase sets it.
	New func() T
}

// Update is the rule for one way of changing an object.
type Update[T Object] struct {
	// Keeps names the fields, such as "status" or "metadata.labels", that this way leaves as they were.
	// Their values are then shared with old, so Prepare must not change them in place.
	Keeps []string
	// Prepare runs after the kept fields are put back.
	Prepare  func(obj, old T)
	Validate func(obj, old T) field.ErrorList
	// Warn is for a subresource what Resource.Warn is for the resource.
	Warn func(obj, old T) []string
	// Withdraws reports whether the change takes a permission away, which a full disk must not prevent.
	Withdraws func(obj, old T) bool
}

// Subresource is another way of changing the same object.
type Subresource[T Object] struct {
	Name string
	// Verbs defaults to get, patch and update.
	Verbs  []string
	Update Update[T]
}

// Scale is where an object keeps what its scale subresource shows.
type Scale struct {
	// Wanted points into the object.
	Wanted   *int32
	Actual   int32
	Selector *metav1.LabelSelector
	// These two are for an object whose fields are in maps.
	Set          func(wanted int32) error
	SelectorText string
}

// AnyPathSegment is the loosest rule for names: whatever fits in one segment of a URL path.
func AnyPathSegment(name string, prefix bool) []string {
	const longest = 1024
	switch {
	case len(name) > longest:
		return []string{content.MaxLenError(longest)}
	case prefix:
		return content.IsPathSegmentPrefix(name)
	}
	return content.IsPathSegmentName(name)
}
