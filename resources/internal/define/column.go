package define

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
)

// Column is one column of the table that `kubectl get` prints.
type Column[T Object] struct {
	// Header is not embedded, or its methods would be linked once for each T.
	Header metav1.TableColumnDefinition
	// Cell is given the time by the server's clock, for ages.
	Cell func(obj T, now time.Time) any
}

// NewColumn returns a column of type "string", which Kubernetes declares for most counts too.
func NewColumn[T Object, V string | int64 | bool](name, description string, cell func(T) V) Column[T] {
	return Column[T]{
		Header: metav1.TableColumnDefinition{Name: name, Type: "string", Description: description},
		Cell:   func(obj T, _ time.Time) any { return cell(obj) },
	}
}

// Wide returns the column as one that only `-o wide` shows.
func (c Column[T]) Wide() Column[T] {
	c.Header.Priority = 1
	return c
}

// Typed returns the column with another OpenAPI type, such as "integer".
func (c Column[T]) Typed(openAPIType string) Column[T] {
	c.Header.Type = openAPIType
	return c
}

// NameColumn shows the object's name.
func NameColumn[T Object]() Column[T] {
	column := NewColumn("Name", "The name of the object.", T.GetName)
	column.Header.Format = "name"
	return column
}

// NewTimeColumn returns a column whose text depends on the present time.
func NewTimeColumn[T Object](name, description string, cell func(obj T, now time.Time) string) Column[T] {
	return Column[T]{
		Header: metav1.TableColumnDefinition{Name: name, Type: "string", Description: description},
		Cell:   func(obj T, now time.Time) any { return cell(obj, now) },
	}
}

// AgeColumn shows the time since the object was created.
func AgeColumn[T Object]() Column[T] {
	return NewTimeColumn("Age", "The time since the object was created.", func(obj T, now time.Time) string {
		return Age(obj.GetCreationTimestamp().Time, now)
	})
}

// Age formats the time from then until now for a cell.
func Age(then, now time.Time) string {
	if then.IsZero() {
		return "<unknown>"
	}
	return duration.HumanDuration(now.Sub(then))
}
