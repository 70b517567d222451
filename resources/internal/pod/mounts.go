package pod

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
)

// pathsByVolume maps the volumes that a container uses in one way to where it last put each.
type pathsByVolume map[string]string

// storage checks a container's mounts and devices, which may share neither a volume nor a path.
func (v *validator) storage(path *field.Path, c *corev1.Container) {
	mounts, devices := pathsByVolume{}, pathsByVolume{}
	for _, mount := range c.VolumeMounts {
		mounts[mount.Name] = mount.MountPath
	}
	for _, device := range c.VolumeDevices {
		devices[device.Name] = device.DevicePath
	}

	taken := sets.New(slices.Collect(maps.Values(devices))...)
	for i, mount := range c.VolumeMounts {
		at := path.Child("volumeMounts").Index(i)
		v.volumeName(at.Child("name"), mount.Name, devices)
		v.freePath(at.Child("mountPath"), mount.MountPath, taken)
		taken.Insert(mount.MountPath)
		if mount.SubPath != "" && mount.SubPathExpr != "" {
			v.Invalid(at.Child("subPathExpr"), mount.SubPathExpr, "cannot be given together with subPath")
		}
		v.mountOptions(path.Child("volumeMounts"), &mount, c) // kube-apiserver gives no index for these
	}
	v.devices(path.Child("volumeDevices"), c.VolumeDevices, mounts)
}

func (v *validator) devices(list *field.Path, devices []corev1.VolumeDevice, mounts pathsByVolume) {
	taken, names := sets.New(slices.Collect(maps.Values(mounts))...), sets.New[string]()
	for i, device := range devices {
		name, path := list.Index(i).Child("name"), list.Index(i).Child("devicePath")
		v.volumeName(name, device.Name, mounts)
		if source := v.volumes[device.Name]; source != nil && source.PersistentVolumeClaim == nil && source.Ephemeral == nil {
			v.Invalid(name, device.Name, "only a persistentVolumeClaim or an ephemeral volume can be a device")
		}
		if device.Name != "" && names.Has(device.Name) {
			v.Invalid(name, device.Name, "is a device already")
		}
		names.Insert(device.Name)
		v.freePath(path, device.DevicePath, taken)
		if hasParentSegment(device.DevicePath) {
			v.Invalid(path, device.DevicePath, `must not have a ".." in it`)
		}
		taken.Insert(device.DevicePath)
	}
}

func (v *validator) volumeName(path *field.Path, name string, otherUse pathsByVolume) {
	v.NotEmpty(path, name)
	if _, found := v.volumes[name]; !found {
		v.Add(field.NotFound(path, name))
	}
	if _, used := otherUse[name]; used {
		v.Invalid(path, name, "cannot be both a mount and a device")
	}
}

func (v *validator) freePath(path *field.Path, location string, taken sets.Set[string]) {
	v.NotEmpty(path, location)
	if taken.Has(location) {
		v.Invalid(path, location, "is the path of another mount or device")
	}
}

func (v *validator) mountOptions(path *field.Path, mount *corev1.VolumeMount, c *corev1.Container) {
	checkRelativePath(v.Errors, path.Child("subPath"), mount.SubPath)
	checkRelativePath(v.Errors, path.Child("subPathExpr"), mount.SubPathExpr)

	propagation := ptr.Deref(mount.MountPropagation, corev1.MountPropagationNone)
	check.OneOf(v.Errors, path.Child("mountPropagation"), propagation,
		corev1.MountPropagationBidirectional, corev1.MountPropagationHostToContainer, corev1.MountPropagationNone)
	if propagation == corev1.MountPropagationBidirectional && !orZero(orZero(c.SecurityContext).Privileged) {
		v.Forbidden(path.Child("mountPropagation"), "Bidirectional needs a privileged container")
	}

	recursive := ptr.Deref(mount.RecursiveReadOnly, corev1.RecursiveReadOnlyDisabled)
	check.OneOf(v.Errors, path.Child("recursiveReadOnly"), recursive,
		corev1.RecursiveReadOnlyDisabled, corev1.RecursiveReadOnlyEnabled, corev1.RecursiveReadOnlyIfPossible)
	wanted := recursive == corev1.RecursiveReadOnlyEnabled || recursive == corev1.RecursiveReadOnlyIfPossible
	if wanted && (!mount.ReadOnly || propagation != corev1.MountPropagationNone) {
		v.Forbidden(path.Child("recursiveReadOnly"), "needs a readOnly mount without propagation")
	}
}

func hasParentSegment(location string) bool {
	return slices.Contains(strings.Split(location, "/"), "..")
}

func checkRelativePath(errs *check.Errors, path *field.Path, location string) {
	if strings.HasPrefix(location, "/") || hasParentSegment(location) {
		errs.Invalid(path, location, `must be a relative path without a ".."`)
	}
}
