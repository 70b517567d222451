package volume

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

// DefaultPersistentSource fills in what the source of a persistent volume leaves out.
func DefaultPersistentSource(s *corev1.PersistentVolumeSource) {
	defaultHostPath(s.HostPath)
	defaultAzureDisk(s.AzureDisk)
	if s.ISCSI != nil {
		defaultISCSI(&s.ISCSI.ISCSIInterface)
	}
	if s.RBD != nil {
		defaultRBD(&s.RBD.RBDPool, &s.RBD.RadosUser, &s.RBD.Keyring)
	}
	if s.ScaleIO != nil {
		defaultScaleIO(&s.ScaleIO.StorageMode, &s.ScaleIO.FSType)
	}
}

// CheckPersistentSource validates the source in the spec of a persistent volume, and what that source asks of the spec.
func CheckPersistentSource(errs *check.Errors, path *field.Path, volumeName string, spec *corev1.PersistentVolumeSpec) {
	c := &choice{errs: errs, path: path}
	offer(c, "hostPath", spec.HostPath, checkHostPath)
	offer(c, "gcePersistentDisk", spec.GCEPersistentDisk, checkGCEDisk)
	offer(c, "awsElasticBlockStore", spec.AWSElasticBlockStore, checkAWSDisk)
	offer(c, "glusterfs", spec.Glusterfs, checkPersistentGlusterfs)
	offer(c, "flocker", spec.Flocker, checkFlocker)
	offer(c, "nfs", spec.NFS, checkNFS)
	offer(c, "rbd", spec.RBD, checkPersistentRBD)
	offer(c, "quobyte", spec.Quobyte, checkQuobyte)
	offer(c, "cephfs", spec.CephFS, checkPersistentCephFS)
	offer(c, "iscsi", spec.ISCSI, func(errs *check.Errors, path *field.Path, s *corev1.ISCSIPersistentVolumeSource) {
		checkPersistentISCSI(errs, path, volumeName, s)
	})
	offer(c, "cinder", spec.Cinder, checkPersistentCinder)
	offer(c, "fc", spec.FC, checkFibreChannel)
	if spec.FlexVolume != nil {
		c.made = false // Kubernetes accepts this source beside any of those above
	}
	offer(c, "flexVolume", spec.FlexVolume, checkPersistentFlex)
	offer(c, "azureFile", spec.AzureFile, checkPersistentAzureFile)
	offer(c, "vsphereVolume", spec.VsphereVolume, checkVsphere)
	offer(c, "photonPersistentDisk", spec.PhotonPersistentDisk, checkPhoton)
	offer(c, "portworxVolume", spec.PortworxVolume, checkPortworx)
	offer(c, "azureDisk", spec.AzureDisk, checkAzureDisk)
	offer(c, "scaleIO", spec.ScaleIO, checkPersistentScaleIO)
	offer(c, "local", spec.Local, func(errs *check.Errors, at *field.Path, s *corev1.LocalVolumeSource) {
		if checkLocal(errs, at, s); spec.NodeAffinity == nil {
			errs.Required(path.Child("nodeAffinity"), "a local volume must say which node has it")
		}
	})
	offer(c, "storageos", spec.StorageOS, checkPersistentStorageOS)
	offer(c, "csi", spec.CSI, checkPersistentCSI)
	c.require()
}

// WarnOfPersistentSource returns remarks on the source of a persistent volume.
func WarnOfPersistentSource(path *field.Path, s *corev1.PersistentVolumeSource) []string {
	return warnOfRetired(path, map[string]bool{
		"cephfs": s.CephFS != nil, "glusterfs": s.Glusterfs != nil, "photonPersistentDisk": s.PhotonPersistentDisk != nil,
		"rbd": s.RBD != nil, "scaleIO": s.ScaleIO != nil, "storageos": s.StorageOS != nil,
	})
}

// CheckAccessModes validates the access modes of a volume or a claim.
func CheckAccessModes(errs *check.Errors, path *field.Path, modes []corev1.PersistentVolumeAccessMode) {
	if len(modes) == 0 {
		errs.Required(path, "")
	}
	given := sets.New(modes...)
	for _, mode := range sets.List(given) {
		check.OneOf(errs, path, mode, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOnce, corev1.ReadWriteOncePod)
	}
	if given.Has(corev1.ReadWriteOncePod) && given.HasAny(corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOnce) {
		errs.Forbidden(path, "ReadWriteOncePod goes with no other mode")
	}
}

// CheckMode validates the volumeMode of a volume or a claim, if there is one.
func CheckMode(errs *check.Errors, path *field.Path, mode *corev1.PersistentVolumeMode) {
	if mode != nil {
		check.OneOf(errs, path, *mode, corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
	}
}

// CheckSize requires an amount of storage above zero.
func CheckSize(errs *check.Errors, path *field.Path, size resource.Quantity) {
	if size.Sign() <= 0 {
		errs.Invalid(path, size.String(), "must be more than zero")
	}
}
