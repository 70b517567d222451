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
		if errs.NotEmpty(at.Child("name"), v.Name) {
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
	c := &union{errs: errs, path: path}
	checkMember(c, "emptyDir", s.EmptyDir, checkEmptyDir)
	checkMember(c, "hostPath", s.HostPath, checkHostPath)
	checkMember(c, "gitRepo", s.GitRepo, checkGitRepo)
	checkMember(c, "gcePersistentDisk", s.GCEPersistentDisk, checkGCEDisk)
	checkMember(c, "awsElasticBlockStore", s.AWSElasticBlockStore, checkAWSDisk)
	checkMember(c, "secret", s.Secret, checkSecret)
	checkMember(c, "nfs", s.NFS, checkNFS)
	checkMember(c, "iscsi", s.ISCSI, checkISCSI)
	checkMember(c, "glusterfs", s.Glusterfs, checkGlusterfs)
	checkMember(c, "flocker", s.Flocker, checkFlocker)
	checkMember(c, "persistentVolumeClaim", s.PersistentVolumeClaim, checkClaimName)
	checkMember(c, "rbd", s.RBD, checkRBD)
	checkMember(c, "cinder", s.Cinder, checkCinder)
	checkMember(c, "cephfs", s.CephFS, checkCephFS)
	checkMember(c, "quobyte", s.Quobyte, checkQuobyte)
	checkMember(c, "downwardAPI", s.DownwardAPI, checkDownwardAPI)
	checkMember(c, "fc", s.FC, checkFibreChannel)
	checkMember(c, "flexVolume", s.FlexVolume, checkFlex)
	checkMember(c, "configMap", s.ConfigMap, checkConfigMap)
	checkMember(c, "azureFile", s.AzureFile, checkAzureFile)
	checkMember(c, "vsphereVolume", s.VsphereVolume, checkVsphere)
	checkMember(c, "photonPersistentDisk", s.PhotonPersistentDisk, checkPhoton)
	checkMember(c, "portworxVolume", s.PortworxVolume, checkPortworx)
	checkMember(c, "azureDisk", s.AzureDisk, checkAzureDisk)
	checkMember(c, "storageos", s.StorageOS, checkStorageOS)
	checkMember(c, "projected", s.Projected, checkProjected)
	checkMember(c, "scaleIO", s.ScaleIO, checkScaleIO)
	checkMember(c, "csi", s.CSI, checkCSI)
	checkMember(c, "ephemeral", s.Ephemeral, checkEphemeral)
	c.require()
}

// PodVolumeWarnings returns warnings about a pod's volumes.
func PodVolumeWarnings(path *field.Path, volumes []corev1.Volume) (warnings []string) {
	for i := range volumes {
		s, at := &volumes[i].VolumeSource, path.Index(i)
		warnings = append(warnings, removedSourceWarnings(at, map[string]bool{
			"cephfs": s.CephFS != nil, "flocker": s.Flocker != nil, "gitRepo": s.GitRepo != nil, "glusterfs": s.Glusterfs != nil,
			"photonPersistentDisk": s.PhotonPersistentDisk != nil, "quobyte": s.Quobyte != nil, "rbd": s.RBD != nil,
			"scaleIO": s.ScaleIO != nil, "storageos": s.StorageOS != nil,
		})...)
		warnings = append(warnings, filesWarnings(at, s)...)
		if s.Ephemeral != nil && s.Ephemeral.VolumeClaimTemplate != nil {
			warnings = append(warnings,
				ClaimSpecWarnings(at.Child("ephemeral", "volumeClaimTemplate", "spec"), &s.Ephemeral.VolumeClaimTemplate.Spec)...)
		}
	}
	return warnings
}
