package volume

import (
	"net"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// The sources here are reached by a storage protocol.

func checkNFS(errs *check.Errors, path *field.Path, s *corev1.NFSVolumeSource) {
	errs.NotEmpty(path.Child("server"), s.Server)
	errs.NotEmpty(path.Child("path"), s.Path)
	if !strings.HasPrefix(s.Path, "/") {
		errs.Invalid(path.Child("path"), s.Path, "must be absolute")
	}
}

func defaultISCSI(iface *string) { define.OrValue(iface, "default") }

func checkISCSI(errs *check.Errors, path *field.Path, s *corev1.ISCSIVolumeSource) {
	errs.NotEmpty(path.Child("targetPortal"), s.TargetPortal)
	if errs.NotEmpty(path.Child("iqn"), s.IQN) {
		checkISCSIName(errs, path.Child("iqn"), s.IQN)
	}
	if s.InitiatorName != nil {
		checkISCSIName(errs, path.Child("initiatorname"), *s.InitiatorName)
	}
	checkByte(errs, path.Child("lun"), &s.Lun)
	if (s.DiscoveryCHAPAuth || s.SessionCHAPAuth) && s.SecretRef == nil {
		errs.Required(path.Child("secretRef"), "CHAP needs a secret")
	}
}

func checkISCSIName(errs *check.Errors, path *field.Path, name string) {
	var pattern string
	switch name[:min(len(name), len("iqn"))] {
	case "iqn":
		pattern = `iqn\.[0-9]{4}-[0-9]{2}\.[-.0-9A-Za-z]+:[^\s$&*,;|]+$`
	case "eui":
		pattern = `^.{4}[0-9A-Za-z]{16}$`
	case "naa":
		pattern = `^.{4}[0-9A-Za-z]{32}$`
	}
	if pattern == "" || !regexp.MustCompile(pattern).MatchString(name) {
		errs.Invalid(path, name, "must be an iSCSI name in iqn, eui or naa form")
	}
}

// checkISCSIInterfaceName bounds the name of the interface that a kubelet makes for a volume with its own initiator.
func checkISCSIInterfaceName(errs *check.Errors, path *field.Path, volumeName string, s *corev1.ISCSIVolumeSource) {
	if name := volumeName + ":" + s.TargetPortal; s.InitiatorName != nil && len(name) > 64 {
		errs.Invalid(path, name, "with an initiatorName, the volume's name and targetPortal must fit in 63 bytes")
	}
}

func checkPersistentISCSI(errs *check.Errors, path *field.Path, volumeName string, s *corev1.ISCSIPersistentVolumeSource) {
	common := &corev1.ISCSIVolumeSource{
		TargetPortal: s.TargetPortal, IQN: s.IQN, Lun: s.Lun, InitiatorName: s.InitiatorName,
		DiscoveryCHAPAuth: s.DiscoveryCHAPAuth, SessionCHAPAuth: s.SessionCHAPAuth,
	}
	if s.SecretRef != nil {
		common.SecretRef = &corev1.LocalObjectReference{Name: s.SecretRef.Name}
	}
	checkISCSI(errs, path, common)
	checkISCSIInterfaceName(errs, path.Child("targetportal"), volumeName, common)
	checkLocalSecret(errs, path, common.SecretRef)
}

func checkFibreChannel(errs *check.Errors, path *field.Path, s *corev1.FCVolumeSource) {
	const rule = "give either targetWWNs or wwids"
	if len(s.TargetWWNs) == 0 {
		if len(s.WWIDs) == 0 {
			errs.Required(path.Child("targetWWNs"), rule)
		}
		return
	}
	if len(s.WWIDs) > 0 {
		errs.Invalid(path.Child("targetWWNs"), s.TargetWWNs, rule)
	}
	if s.Lun == nil {
		errs.Required(path.Child("lun"), "targetWWNs need a lun")
	}
	checkByte(errs, path.Child("lun"), s.Lun)
}

func checkGlusterfs(errs *check.Errors, path *field.Path, s *corev1.GlusterfsVolumeSource) {
	errs.NotEmpty(path.Child("endpoints"), s.EndpointsName)
	errs.NotEmpty(path.Child("path"), s.Path)
}

func checkPersistentGlusterfs(errs *check.Errors, path *field.Path, s *corev1.GlusterfsPersistentVolumeSource) {
	checkGlusterfs(errs, path, &corev1.GlusterfsVolumeSource{EndpointsName: s.EndpointsName, Path: s.Path})
	if s.EndpointsNamespace != nil {
		errs.DNSLabel(path.Child("endpointsNamespace"), *s.EndpointsNamespace)
	}
}

func defaultRBD(pool, user, keyring *string) {
	define.OrValue(pool, "rbd")
	define.OrValue(user, "admin")
	define.OrValue(keyring, "/etc/ceph/keyring")
}

func checkRBD(errs *check.Errors, path *field.Path, s *corev1.RBDVolumeSource) {
	checkCephMonitors(errs, path, s.CephMonitors)
	errs.NotEmpty(path.Child("image"), s.RBDImage)
}

func checkPersistentRBD(errs *check.Errors, path *field.Path, s *corev1.RBDPersistentVolumeSource) {
	checkRBD(errs, path, &corev1.RBDVolumeSource{CephMonitors: s.CephMonitors, RBDImage: s.RBDImage})
}

func checkCephFS(errs *check.Errors, path *field.Path, s *corev1.CephFSVolumeSource) {
	checkCephMonitors(errs, path, s.Monitors)
}

func checkPersistentCephFS(errs *check.Errors, path *field.Path, s *corev1.CephFSPersistentVolumeSource) {
	checkCephMonitors(errs, path, s.Monitors)
}

func checkCephMonitors(errs *check.Errors, source *field.Path, monitors []string) {
	if len(monitors) == 0 {
		errs.Required(source.Child("monitors"), "")
	}
}

func checkQuobyte(errs *check.Errors, path *field.Path, s *corev1.QuobyteVolumeSource) {
	errs.NotEmpty(path.Child("volume"), s.Volume)
	if !errs.NotEmpty(path.Child("registry"), s.Registry) {
		return
	}
	if len(s.Tenant) > 64 {
		errs.Required(path.Child("tenant"), "must be at most 64 bytes")
		return
	}
	for address := range strings.SplitSeq(s.Registry, ",") {
		if _, _, err := net.SplitHostPort(address); err != nil {
			errs.Invalid(path.Child("registry"), s.Registry, "must be host:port pairs with commas between them")
			return
		}
	}
}

// checkByte bounds the number of a partition or a logical unit, if there is one.
func checkByte(errs *check.Errors, path *field.Path, number *int32) {
	check.Between(errs, path, number, 0, 255)
}

func checkLocalSecret(errs *check.Errors, source *field.Path, secret *corev1.LocalObjectReference) {
	if secret != nil {
		errs.NotEmpty(source.Child("secretRef", "name"), secret.Name)
	}
}
