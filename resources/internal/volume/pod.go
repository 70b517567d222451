// Package volume holds the rules for the volumes of pods, for persistent volumes and for claims on them.
package volume

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// DefaultInPod fills in what a pod's volumes leave out.
func DefaultInPod(volumes []corev1.Volume) {
	for i := range volumes {
		s := &volumes[i].VolumeSource
		define.OrValue(s, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
		defaultFiles(s)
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
		if s.Ephemeral != nil && s.Ephemeral.VolumeClaimTemplate != nil {
			defaultClaimSpec(&s.Ephemeral.VolumeClaimTemplate.Spec)
		}
	}
}

// PrepareInPod drops the fields of features that are off.
func PrepareInPod(volumes []corev1.Volume) {
	for i := range volumes {
		if projected := volumes[i].Projected; projected != nil {
			if len(projected.Sources) == 0 {
				projected.Sources = nil // Kubernetes stores an empty list as null
			}
			for j := range projected.Sources {
				projected.Sources[j].ClusterTrustBundle, projected.Sources[j].PodCertificate = nil, nil
			}
		}
	}
}

// DropImages takes a pod's image volumes and their mounts away, since that feature is off.
func DropImages(spec *corev1.PodSpec) {
	dropped := sets.New[string]()
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool {
		if v.Image != nil {
			dropped.Insert(v.Name)
		}
		return v.Image != nil
	})
	unmount := func(mounts *[]corev1.VolumeMount) {
		*mounts = slices.DeleteFunc(*mounts, func(m corev1.VolumeMount) bool { return dropped.Has(m.Name) })
	}
	for i := range spec.InitContainers {
		unmount(&spec.InitContainers[i].VolumeMounts)
	}
	for i := range spec.Containers {
		unmount(&spec.Containers[i].VolumeMounts)
	}
	for i := range spec.EphemeralContainers {
		unmount(&spec.EphemeralContainers[i].VolumeMounts)
	}
}

// CheckInPod validates a pod's volumes, and returns the valid ones by name. podName is "" in a template.
func CheckInPod(errs *check.Errors, path *field.Path, volumes []corev1.Volume, podName string) map[string]*corev1.VolumeSource {
	valid := map[string]*corev1.VolumeSource{}
	for i := range volumes {
		v, at, before := &volumes[i], path.Index(i), len(*errs)
		checkPodSource(errs, at, &v.VolumeSource)
		if errs.Given(at.Child("name"), v.Name) {
			errs.DNSLabel(at.Child("name"), v.Name)
			if v.Ephemeral != nil && podName != "" {
				errs.DNSSubdomain(at.Child("name"), ephemeralClaimName(podName, v))
			}
		}
		if v.ISCSI != nil {
			checkISCSIInterfaceName(errs, at.Child("name"), v.Name, v.ISCSI)
		}
		if valid[v.Name] != nil {
			errs.Add(field.Duplicate(at.Child("name"), v.Name))
		}
		if len(*errs) == before {
			valid[v.Name] = &v.VolumeSource
		}
	}
	if podName != "" {
		checkEphemeralClaimsUnshared(errs, path, volumes, podName)
	}
	return valid
}

func checkPodSource(errs *check.Errors, path *field.Path, s *corev1.VolumeSource) {
	c := &choice{errs: errs, path: path}
	offer(c, "emptyDir", s.EmptyDir, checkEmptyDir)
	offer(c, "hostPath", s.HostPath, checkHostPath)
	offer(c, "gitRepo", s.GitRepo, checkGitRepo)
	offer(c, "gcePersistentDisk", s.GCEPersistentDisk, checkGCEDisk)
	offer(c, "awsElasticBlockStore", s.AWSElasticBlockStore, checkAWSDisk)
	offer(c, "secret", s.Secret, checkSecret)
	offer(c, "nfs", s.NFS, checkNFS)
	offer(c, "iscsi", s.ISCSI, checkISCSI)
	offer(c, "glusterfs", s.Glusterfs, checkGlusterfs)
	offer(c, "flocker", s.Flocker, checkFlocker)
	offer(c, "persistentVolumeClaim", s.PersistentVolumeClaim, checkClaimName)
	offer(c, "rbd", s.RBD, checkRBD)
	offer(c, "cinder", s.Cinder, checkCinder)
	offer(c, "cephfs", s.CephFS, checkCephFS)
	offer(c, "quobyte", s.Quobyte, checkQuobyte)
	offer(c, "downwardAPI", s.DownwardAPI, checkDownwardAPI)
	offer(c, "fc", s.FC, checkFibreChannel)
	offer(c, "flexVolume", s.FlexVolume, checkFlex)
	offer(c, "configMap", s.ConfigMap, checkConfigMap)
	offer(c, "azureFile", s.AzureFile, checkAzureFile)
	offer(c, "vsphereVolume", s.VsphereVolume, checkVsphere)
	offer(c, "photonPersistentDisk", s.PhotonPersistentDisk, checkPhoton)
	offer(c, "portworxVolume", s.PortworxVolume, checkPortworx)
	offer(c, "azureDisk", s.AzureDisk, checkAzureDisk)
	offer(c, "storageos", s.StorageOS, checkStorageOS)
	offer(c, "projected", s.Projected, checkProjected)
	offer(c, "scaleIO", s.ScaleIO, checkScaleIO)
	offer(c, "csi", s.CSI, checkCSI)
	offer(c, "ephemeral", s.Ephemeral, checkEphemeral)
	c.require()
}

// WarnInPod returns remarks on a pod's volumes.
func WarnInPod(path *field.Path, volumes []corev1.Volume) (warnings []string) {
	for i := range volumes {
		s, at := &volumes[i].VolumeSource, path.Index(i)
		warnings = append(warnings, warnOfRetired(at, map[string]bool{
			"cephfs": s.CephFS != nil, "flocker": s.Flocker != nil, "gitRepo": s.GitRepo != nil, "glusterfs": s.Glusterfs != nil,
			"photonPersistentDisk": s.PhotonPersistentDisk != nil, "quobyte": s.Quobyte != nil, "rbd": s.RBD != nil,
			"scaleIO": s.ScaleIO != nil, "storageos": s.StorageOS != nil,
		})...)
		warnings = append(warnings, warnOfFiles(at, s)...)
		if s.Ephemeral != nil && s.Ephemeral.VolumeClaimTemplate != nil {
			warnings = append(warnings, WarnOfClaimSpec(at.Child("ephemeral", "volumeClaimTemplate", "spec"), &s.Ephemeral.VolumeClaimTemplate.Spec)...)
		}
	}
	return warnings
}
