// Package define has the types with which the API group packages describe their resources.
//
// A [Resource] is what Kubernetes calls a strategy: names, table columns, and functions that default, prepare and validate
// the objects of one kind. Its Erase method hides the Go type, so that one pipeline serves every kind.
// The functions are called concurrently, and again after a conflict. So they keep no state and read no clock.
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
	// AllowsUnqualifiedFinalizers allows finalizers whose names have no domain.
	AllowsUnqualifiedFinalizers bool
	// CountsGenerations starts metadata.generation at 1, and raises it when the spec changes.
	// An Update's Prepare may raise it for other reasons.
	CountsGenerations bool

	// RevokesAccess marks objects that take rights away. They can be created on a full disk.
	RevokesAccess bool

	// CreateOnUpdate lets a PUT create the object.
	CreateOnUpdate bool
	// UpdateNeedsVersion refuses an update that has no resourceVersion.
	UpdateNeedsVersion bool
	// DeleteReturnsObject answers a delete with the object instead of a Status.
	DeleteReturnsObject bool
	// NoDeleteCollection leaves out the deletecollection verb.
	NoDeleteCollection bool
	// AlsoDeletes names the resources whose object of the same name is deleted after this one.
	AlsoDeletes []schema.GroupResource
	// IgnoresPropagation ignores the propagation policy of a delete.
	IgnoresPropagation bool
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
	// BeginWrite runs after the mutating admission plugins, on creates and on updates of the resource itself.
	// It fills in what depends on other objects, such as a free address, or refuses the write with a Status.
	BeginWrite func(c WriteContext, obj, old T) error
	// PrepareCreate sets and clears what the server decides. The object has its creationTimestamp, which is the time to use.
	PrepareCreate func(obj T)
	// ValidateCreate runs on creates only.
	ValidateCreate func(obj T) field.ErrorList
	// Validate runs on every create and update, through subresources too.
	Validate func(obj T) field.ErrorList
	// Warn returns warnings about a valid object. Subresources skip it.
	Warn func(obj, old T) []string

	// ValidateReview is for a kind that is answered and never stored, such as TokenReview. It returns a Status.
	// Of the other functions only Default applies to such a kind.
	ValidateReview func(review T) error

	// Update is the rule for writes to the resource itself.
	Update       Update[T]
	Subresources []Subresource[T]
	// Scale, if set, gives the resource a scale subresource.
	Scale func(obj T) Scale
	// ReplicasPath is the path of what that sets. The default is spec.replicas.
	ReplicasPath []string
	// PodTemplate, if set, has the pods that an object would make checked for pod security. It may return nil.
	PodTemplate func(obj T) *corev1.PodTemplateSpec
	// UniqueKeys returns what no two objects may have at once, such as an address. The commit enforces that.
	// If it finds one taken, the write runs again, and BeginWrite must then pick another or refuse.
	UniqueKeys func(obj T) []string
	// Uses names other objects of its namespace, as RESOURCE/NAME, so that their users can be found without a scan.
	Uses func(obj T) []string

	// GracePeriod returns the seconds for which a deleted object stays. The client may have asked for some.
	GracePeriod func(obj T, asked *int64) int64
	// BeginDelete may change the object once it has its deletion timestamp.
	BeginDelete func(obj T)
	// DelaysRemoval keeps a deleted object for a reason other than metadata.finalizers.
	DelaysRemoval func(obj T) bool

	// Fields returns the values that field selectors can test, besides name and namespace.
	Fields func(obj T) map[string]string
	// FieldAliases gives some of those a second name.
	FieldAliases  map[string]string
	Columns       []Column[T]
	RowConditions func(obj T) []metav1.TableRowCondition

	// New returns an empty object. Erase sets it.
	New func() T
}

// Update is the rule for updates through one endpoint: the resource itself, or a subresource.
type Update[T Object] struct {
	// ResetFields names the fields, such as "status" or "metadata.labels", that the update leaves as they were.
	// Their values are then shared with old, so Prepare must not change them in place.
	ResetFields []string
	// Prepare runs after those fields are reset.
	Prepare func(obj, old T)
	// SetTimes runs after Prepare, for a kind that records when something changed.
	SetTimes func(obj, old T, now metav1.Time)
	Validate func(obj, old T) field.ErrorList
	// Warn is for a subresource what Resource.Warn is for the resource.
	Warn func(obj, old T) []string
	// ReducesAccess reports whether the change takes a permission away, which a full disk must not prevent.
	ReducesAccess func(obj, old T) bool
}

// Subresource is an endpoint that takes the same kind as its resource, and has its own rule for updates.
type Subresource[T Object] struct {
	Name string
	// Verbs defaults to get, patch and update.
	Verbs  []string
	Update Update[T]
}

// Scale is where an object keeps what its scale subresource shows.
type Scale struct {
	// Desired points into the object.
	Desired  *int32
	Actual   int32
	Selector *metav1.LabelSelector
	// Set and SelectorText are for a custom object, whose fields are in maps.
	Set          func(wanted int32) error
	SelectorText string
}

// AnyPathSegment is the loosest rule for names: whatever fits in one segment of a URL path.
func AnyPathSegment(name string, prefix bool) []string {
	const maxLength = 1024
	switch {
	case len(name) > maxLength:
		return []string{content.MaxLenError(maxLength)}
	case prefix:
		return content.IsPathSegmentPrefix(name)
	}
	return content.IsPathSegmentName(name)
}
