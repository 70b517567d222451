package storage

import (
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/volume"
)

// CSINodes defines CSINode.
func CSINodes() *define.Erased {
	type T = *storagev1.CSINode
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: storagev1.SchemeGroupVersion, Kind: "CSINode", Plural: "csinodes",
			UpdateNeedsVersion: true, DeleteReturnsObject: true,
		},
		PrepareCreate: prepareNode,
		Validate:      validateNode,
		Update:        define.Update[T]{Prepare: func(n, _ T) { prepareNode(n) }, Validate: validateNodeUpdate},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Drivers", "How many drivers the node has.", func(n T) int64 {
				return int64(len(n.Spec.Drivers))
			}).Typed("integer"),
			define.AgeColumn[T](),
		},
	}.Erase()
}

// prepareNode stores an empty list as null, as Kubernetes does.
func prepareNode(n *storagev1.CSINode) {
	if len(n.Spec.Drivers) == 0 {
		n.Spec.Drivers = nil
	}
}

func validateNode(n *storagev1.CSINode) field.ErrorList {
	const maxID = 256
	var errs check.Errors
	names := sets.New[string]()
	for i, driver := range n.Spec.Drivers {
		path := field.NewPath("spec", "drivers").Index(i)
		volume.CheckDriverName(&errs, path.Child("name"), driver.Name)
		check.Unique(&errs, path.Child("name"), names, driver.Name)
		if errs.NotEmpty(path.Child("nodeID"), driver.NodeID) && len(driver.NodeID) > maxID {
			errs.Invalid(path.Child("nodeID"), driver.NodeID, content.MaxLenError(maxID))
		}
		if driver.Allocatable != nil {
			check.NotNegative(&errs, path.Child("allocatable", "count"), driver.Allocatable.Count)
		}
		keys := sets.New[string]()
		for _, key := range driver.TopologyKeys {
			errs.NotEmpty(path, key)
			errs.LabelKey(path, key)
			check.Unique(&errs, path, keys, key)
		}
	}
	return errs.List()
}

// validateNodeUpdate lets drivers come and go, but not change.
func validateNodeUpdate(n, old *storagev1.CSINode) field.ErrorList {
	var errs check.Errors
	unseen := map[string]storagev1.CSINodeDriver{}
	for _, driver := range old.Spec.Drivers {
		unseen[driver.Name] = driver
	}
	for _, driver := range n.Spec.Drivers {
		if was, ok := unseen[driver.Name]; ok {
			errs.Immutable(field.NewPath("spec", "drivers"), driver, was)
			delete(unseen, driver.Name)
		}
	}
	return errs.List()
}
