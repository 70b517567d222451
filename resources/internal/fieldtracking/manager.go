// Package fieldtracking keeps metadata.managedFields, and merges server-side applies, through apimachinery's field manager.
//
// The schemas that it needs are embedded compressed, and take memory once they are loaded. So a resource builds its
// [Manager] on first use. A Manager is safe for concurrent use.
package fieldtracking

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/redact"
	"github.com/coracle/coracle/resources/internal/representation"
)

// Options describe the endpoint whose writes a Manager tracks.
type Options struct {
	// Types is the result of NewTypeConverter for Versions.
	Types managedfields.TypeConverter
	// Kind is the representation in which the endpoint is written. It is among Versions.
	Kind *representation.Representation
	// Versions are all representations of the objects. Each manager's fields are recorded in the one that it wrote.
	Versions    []*representation.Representation
	Subresource string
	// ResetFields are the fields that the endpoint leaves as they are, and that its writers so never come to own.
	ResetFields []string
}

// Manager tracks the writes to one endpoint.
type Manager struct {
	fields *managedfields.FieldManager
}

// NewManager returns a Manager.
func NewManager(options Options) (*Manager, error) {
	reset := fieldpath.NewSet()
	for _, dotted := range options.ResetFields {
		reset.Insert(Path(strings.Split(dotted, ".")))
	}
	ignored := map[fieldpath.APIVersion]fieldpath.Filter{}
	if !reset.Empty() {
		for _, version := range options.Versions {
			ignored[fieldpath.APIVersion(version.GroupVersion.String())] = fieldpath.NewExcludeSetFilter(reset)
		}
	}
	s := scheme{kind: options.Kind, versions: options.Versions}
	kind := options.Kind.GroupVersionKind()
	fields, err := managedfields.NewDefaultFieldManager(options.Types, s, s, s, kind, kind.GroupVersion(), options.Subresource, ignored)
	if err != nil {
		return nil, err
	}
	return &Manager{fields: fields}, nil
}

// Path returns the path of a nested field.
func Path(names []string) (path fieldpath.Path) {
	for _, name := range names {
		path = append(path, fieldpath.FieldNameElement(name))
	}
	return path
}

// Writer says who makes a change, and when.
type Writer struct {
	Manager string
	Time    time.Time
	// Force makes an apply take over the fields that it conflicts on.
	Force bool
}

// Update records in obj that the writer owns the fields in which it differs from old.
func (m *Manager) Update(old, obj define.Object, writer Writer) {
	given := obj.GetManagedFields()
	if _, err := m.fields.Update(old, obj, writer.Manager); err != nil {
		// Only a list entry without its key gets here, and validation reports that.
		obj.SetManagedFields(old.GetManagedFields())
		return
	}
	setNewTimes(obj, writer.Time, old.GetManagedFields(), given)
}

// Apply returns a new object: current, with a configuration merged into it. Its errors are Statuses.
func (m *Manager) Apply(current define.Object, configuration *representation.ApplyConfiguration, writer Writer) (define.Object, error) {
	merged, err := m.fields.Apply(current, configuration.Fields.DeepCopy(), writer.Manager, writer.Force)
	if _, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus {
		return nil, err
	}
	if err != nil {
		return nil, redact.ApplyError(err)
	}
	obj := merged.(define.Object)
	setNewTimes(obj, writer.Time, current.GetManagedFields(), nil)
	return obj, configuration.CheckNewerFields(obj, current)
}

// setNewTimes replaces the times that the library has just taken from the system's clock, for which it has no option.
// They are those that neither the stored entries nor the client's have.
func setNewTimes(obj define.Object, now time.Time, stored, given []metav1.ManagedFieldsEntry) {
	entries := obj.GetManagedFields()
	for i, entry := range entries {
		hasSameTime := func(other metav1.ManagedFieldsEntry) bool { return other.Time.Equal(entry.Time) }
		if entry.Time != nil && !slices.ContainsFunc(stored, hasSameTime) && !slices.ContainsFunc(given, hasSameTime) {
			entries[i].Time = &metav1.Time{Time: now.UTC()}
		}
	}
	slices.SortFunc(entries, compareEntries)
}

// compareEntries gives the order in which the library leaves entries, so that a write that changes nothing moves none.
func compareEntries(a, b metav1.ManagedFieldsEntry) int {
	seconds := func(t *metav1.Time) int64 {
		if t == nil {
			return 0
		}
		return t.Unix()
	}
	return cmp.Or(
		cmp.Compare(a.Operation, b.Operation),
		cmp.Compare(seconds(a.Time), seconds(b.Time)),
		cmp.Compare(a.Manager, b.Manager),
		cmp.Compare(a.APIVersion, b.APIVersion),
		cmp.Compare(a.Subresource, b.Subresource),
	)
}
