package storage

import (
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/volume"
)

// CSIDrivers defines CSIDriver.
func CSIDrivers() *define.Erased {
	type T = *storagev1.CSIDriver
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: storagev1.SchemeGroupVersion, Kind: "CSIDriver", Plural: "csidrivers",
			UpdateNeedsVersion: true, DeleteReturnsObject: true,
		},
		Default:       defaultDriver,
		PrepareCreate: dropGatedDriverFields,
		Validate:      validateDriver,
		Update:        define.Update[T]{Prepare: prepareDriverUpdate, Validate: validateDriverUpdate},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("AttachRequired", "Whether its volumes are attached before they are mounted.", func(d T) bool {
				return *d.Spec.AttachRequired
			}).Typed("boolean"),
			define.NewColumn("PodInfoOnMount", "Whether it is told which pod mounts a volume.", func(d T) bool {
				return *d.Spec.PodInfoOnMount
			}).Typed("boolean"),
			define.NewColumn("StorageCapacity", "Whether the scheduler heeds the room that it reports.", func(d T) bool {
				return *d.Spec.StorageCapacity
			}).Typed("boolean"),
			define.NewColumn("TokenRequests", "The audiences of the tokens that it is given.", tokenAudiencesCell),
			define.NewColumn("RequiresRepublish", "Whether its mounts are refreshed.", func(d T) bool {
				return *d.Spec.RequiresRepublish
			}).Typed("boolean"),
			define.NewColumn("Modes", "The lifecycles of its volumes.", lifecycleModesCell),
			define.AgeColumn[T](),
		},
	}.Erase()
}

func defaultDriver(d *storagev1.CSIDriver) {
	spec := &d.Spec
	define.OrPointer(&spec.AttachRequired, true)
	define.OrPointer(&spec.PodInfoOnMount, false)
	define.OrPointer(&spec.StorageCapacity, false)
	define.OrPointer(&spec.RequiresRepublish, false)
	define.OrPointer(&spec.SELinuxMount, false)
	define.OrPointer(&spec.FSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
	if len(spec.VolumeLifecycleModes) == 0 {
		spec.VolumeLifecycleModes = []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecyclePersistent}
	}
}

func dropGatedDriverFields(d *storagev1.CSIDriver) { d.Spec.NodeAllocatableUpdatePeriodSeconds = nil }

// prepareDriverUpdate counts generations, which for a driver start at 0.
func prepareDriverUpdate(d, old *storagev1.CSIDriver) {
	dropGatedDriverFields(d)
	if !equality.Semantic.DeepEqual(d.Spec, old.Spec) {
		d.Generation = old.Generation + 1
	}
}

func validateDriver(d *storagev1.CSIDriver) field.ErrorList {
	var errs check.Errors
	path := field.NewPath("spec")
	check.OneOf(&errs, path.Child("fsGroupPolicy"), *d.Spec.FSGroupPolicy,
		storagev1.FileFSGroupPolicy, storagev1.NoneFSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
	for _, mode := range d.Spec.VolumeLifecycleModes {
		check.OneOf(&errs, path.Child("volumeLifecycleModes"), mode,
			storagev1.VolumeLifecycleEphemeral, storagev1.VolumeLifecyclePersistent)
	}
	audiences := sets.New[string]()
	for i, request := range d.Spec.TokenRequests {
		if at := path.Child("tokenRequests").Index(i); check.Unique(&errs, at.Child("audience"), audiences, request.Audience) {
			volume.CheckTokenLifetime(&errs, at.Child("expirationSeconds"), request.ExpirationSeconds)
		}
	}
	return errs.List()
}

func validateDriverUpdate(d, old *storagev1.CSIDriver) field.ErrorList {
	var errs check.Errors
	// Kubernetes misspells the field in this error.
	errs.Immutable(field.NewPath("spec", "attachedRequired"), d.Spec.AttachRequired, old.Spec.AttachRequired)
	errs.Immutable(field.NewPath("spec", "volumeLifecycleModes"), d.Spec.VolumeLifecycleModes, old.Spec.VolumeLifecycleModes)
	return errs.List()
}

func tokenAudiencesCell(d *storagev1.CSIDriver) string {
	if len(d.Spec.TokenRequests) == 0 {
		return "<unset>"
	}
	var audiences []string
	for _, request := range d.Spec.TokenRequests {
		audiences = append(audiences, request.Audience)
	}
	return strings.Join(audiences, ",")
}

func lifecycleModesCell(d *storagev1.CSIDriver) string {
	var modes []string
	for _, mode := range d.Spec.VolumeLifecycleModes {
		modes = append(modes, string(mode))
	}
	return strings.Join(modes, ",")
}
