package volume

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// The sources here each belong to one cloud or one storage product.

func checkGCEDisk(errs *check.Errors, path *field.Path, s *corev1.GCEPersistentDiskVolumeSource) {
	errs.NotEmpty(path.Child("pdName"), s.PDName)
	checkByte(errs, path.Child("partition"), &s.Partition)
}

func checkAWSDisk(errs *check.Errors, path *field.Path, s *corev1.AWSElasticBlockStoreVolumeSource) {
	errs.NotEmpty(path.Child("volumeID"), s.VolumeID)
	checkByte(errs, path.Child("partition"), &s.Partition)
}

func defaultAzureDisk(s *corev1.AzureDiskVolumeSource) {
	if s != nil {
		define.OrPointer(&s.CachingMode, corev1.AzureDataDiskCachingReadWrite)
		define.OrPointer(&s.Kind, corev1.AzureSharedBlobDisk)
		define.OrPointer(&s.FSType, "ext4")
		define.OrPointer(&s.ReadOnly, false)
	}
}

func checkAzureDisk(errs *check.Errors, path *field.Path, s *corev1.AzureDiskVolumeSource) {
	errs.NotEmpty(path.Child("diskName"), s.DiskName)
	errs.NotEmpty(path.Child("diskURI"), s.DataDiskURI)
	check.OneOf(errs, path.Child("cachingMode"), ptr.Deref(s.CachingMode, ""),
		corev1.AzureDataDiskCachingNone, corev1.AzureDataDiskCachingReadOnly, corev1.AzureDataDiskCachingReadWrite)
	kind, prefix := ptr.Deref(s.Kind, ""), "https://"
	check.OneOf(errs, path.Child("kind"), kind, corev1.AzureDedicatedBlobDisk, corev1.AzureManagedDisk, corev1.AzureSharedBlobDisk)
	if kind == corev1.AzureManagedDisk {
		prefix = "/subscriptions/"
	}
	if !strings.HasPrefix(s.DataDiskURI, prefix) {
		errs.Add(field.NotSupported(path.Child("diskURI"), s.DataDiskURI, []string{prefix + "..."}))
	}
}

func checkAzureFile(errs *check.Errors, path *field.Path, s *corev1.AzureFileVolumeSource) {
	errs.NotEmpty(path.Child("secretName"), s.SecretName)
	errs.NotEmpty(path.Child("shareName"), s.ShareName)
}

func checkPersistentAzureFile(errs *check.Errors, path *field.Path, s *corev1.AzureFilePersistentVolumeSource) {
	checkAzureFile(errs, path, &corev1.AzureFileVolumeSource{SecretName: s.SecretName, ShareName: s.ShareName})
	if s.SecretNamespace != nil {
		errs.NotEmpty(path.Child("secretNamespace"), *s.SecretNamespace)
	}
}

func checkCinder(errs *check.Errors, path *field.Path, s *corev1.CinderVolumeSource) {
	errs.NotEmpty(path.Child("volumeID"), s.VolumeID)
	checkLocalSecret(errs, path, s.SecretRef)
}

func checkPersistentCinder(errs *check.Errors, path *field.Path, s *corev1.CinderPersistentVolumeSource) {
	errs.NotEmpty(path.Child("volumeID"), s.VolumeID)
	if s.SecretRef != nil {
		checkSecretGiven(errs, path, s.SecretRef.Namespace, s.SecretRef.Name)
	}
}

func checkSecretGiven(errs *check.Errors, source *field.Path, namespace, name string) {
	errs.NotEmpty(source.Child("secretRef", "name"), name)
	errs.NotEmpty(source.Child("secretRef", "namespace"), namespace)
}

func checkVsphere(errs *check.Errors, path *field.Path, s *corev1.VsphereVirtualDiskVolumeSource) {
	errs.NotEmpty(path.Child("volumePath"), s.VolumePath)
}

func checkPhoton(errs *check.Errors, path *field.Path, s *corev1.PhotonPersistentDiskVolumeSource) {
	errs.NotEmpty(path.Child("pdID"), s.PdID)
}

func checkPortworx(errs *check.Errors, path *field.Path, s *corev1.PortworxVolumeSource) {
	errs.NotEmpty(path.Child("volumeID"), s.VolumeID)
}

func checkFlocker(errs *check.Errors, path *field.Path, s *corev1.FlockerVolumeSource) {
	const rule = "give either datasetName or datasetUUID"
	switch {
	case s.DatasetName == "" && s.DatasetUUID == "":
		errs.Required(path, rule)
	case s.DatasetName != "" && s.DatasetUUID != "":
		errs.Invalid(path, field.OmitValueType{}, rule)
	}
	if strings.Contains(s.DatasetName, "/") {
		errs.Invalid(path.Child("datasetName"), s.DatasetName, "must have no slash")
	}
}

func defaultScaleIO(storageMode, fsType *string) {
	define.OrValue(storageMode, "ThinProvisioned")
	define.OrValue(fsType, "xfs")
}

func checkScaleIO(errs *check.Errors, path *field.Path, s *corev1.ScaleIOVolumeSource) {
	errs.NotEmpty(path.Child("gateway"), s.Gateway)
	errs.NotEmpty(path.Child("system"), s.System)
	errs.NotEmpty(path.Child("volumeName"), s.VolumeName)
}

func checkPersistentScaleIO(errs *check.Errors, path *field.Path, s *corev1.ScaleIOPersistentVolumeSource) {
	checkScaleIO(errs, path, &corev1.ScaleIOVolumeSource{Gateway: s.Gateway, System: s.System, VolumeName: s.VolumeName})
}

func checkStorageOS(errs *check.Errors, path *field.Path, s *corev1.StorageOSVolumeSource) {
	if errs.NotEmpty(path.Child("volumeName"), s.VolumeName) {
		errs.DNSLabel(path.Child("volumeName"), s.VolumeName)
	}
	if s.VolumeNamespace != "" {
		errs.DNSLabel(path.Child("volumeNamespace"), s.VolumeNamespace)
	}
	checkLocalSecret(errs, path, s.SecretRef)
}

func checkPersistentStorageOS(errs *check.Errors, path *field.Path, s *corev1.StorageOSPersistentVolumeSource) {
	checkStorageOS(errs, path, &corev1.StorageOSVolumeSource{VolumeName: s.VolumeName, VolumeNamespace: s.VolumeNamespace})
	if s.SecretRef != nil {
		checkSecretGiven(errs, path, s.SecretRef.Namespace, s.SecretRef.Name)
	}
}
