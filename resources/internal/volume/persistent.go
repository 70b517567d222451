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
	c := &union{errs: errs, path: path}
	checkMember(c, "hostPath", spec.HostPath, checkHostPath)
	checkMember(c, "gcePersistentDisk", spec.GCEPersistentDisk, checkGCEDisk)
	checkMember(c, "awsElasticBlockStore", spec.AWSElasticBlockStore, checkAWSDisk)
	checkMember(c, "glusterfs", spec.Glusterfs, checkPersistentGlusterfs)
	checkMember(c, "flocker", spec.Flocker, checkFlocker)
	checkMember(c, "nfs", spec.NFS, checkNFS)
	checkMember(c, "rbd", spec.RBD, checkPersistentRBD)
	checkMember(c, "quobyte", spec.Quobyte, checkQuobyte)
	checkMember(c, "cephfs", spec.CephFS, checkPersistentCephFS)
	checkMember(c, "iscsi", spec.ISCSI, func(errs *check.Errors, path *field.Path, s *corev1.ISCSIPersistentVolumeSource) {
		checkPersistentISCSI(errs, path, volumeName, s)
	})
	checkMember(c, "cinder", spec.Cinder, checkPersistentCinder)
	checkMember(c, "fc", spec.FC, checkFibreChannel)
	if spec.FlexVolume != nil {
		c.hasMember = false // Kubernetes accepts this source beside any of those above
	}
	checkMember(c, "flexVolume", spec.FlexVolume, checkPersistentFlex)
	checkMember(c, "azureFile", spec.AzureFile, checkPersistentAzureFile)
	checkMember(c, "vsphereVolume", spec.VsphereVolume, checkVsphere)
	checkMember(c, "photonPersistentDisk", spec.PhotonPersistentDisk, checkPhoton)
	checkMember(c, "portworxVolume", spec.PortworxVolume, checkPortworx)
	checkMember(c, "azureDisk", spec.AzureDisk, checkAzureDisk)
	checkMember(c, "scaleIO", spec.ScaleIO, checkPersistentScaleIO)
	checkMember(c, "local", spec.Local, func(errs *check.Errors, at *field.Path, s *corev1.LocalVolumeSource) {
		checkLocal(errs, at, s)
		if spec.NodeAffinity == nil {
			errs.Required(path.Child("nodeAffinity"), "a local volume must say which node has it")
		}
	})
	checkMember(c, "storageos", spec.StorageOS, checkPersistentStorageOS)
	checkMember(c, "csi", spec.CSI, checkPersistentCSI)
	c.require()
}

// PersistentSourceWarnings returns warnings about the source of a persistent volume.
func PersistentSourceWarnings(path *field.Path, s *corev1.PersistentVolumeSource) []string {
	return removedSourceWarnings(path, map[string]bool{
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
