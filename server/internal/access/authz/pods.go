package authz

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources/cache"
)

// podInfo is where a pod runs, and what it needs there.
type podInfo struct {
	node                string
	secrets, configMaps []string
}

// mount is a Secret or a ConfigMap that a Pod on a node uses.
type mount struct{ resource, namespace, name, node string }

func mountsOf(pod cache.Item[podInfo]) (mounts []mount) {
	for _, name := range pod.Value.secrets {
		mounts = append(mounts, mount{"secrets", pod.Namespace, name, pod.Value.node})
	}
	for _, name := range pod.Value.configMaps {
		mounts = append(mounts, mount{"configmaps", pod.Namespace, name, pod.Value.node})
	}
	return mounts
}

func projectPod(pod *corev1.Pod) *podInfo {
	spec := &pod.Spec
	p := &podInfo{node: spec.NodeName}
	if p.node == "" {
		return p
	}
	for i := range spec.ImagePullSecrets {
		p.addSecrets(&spec.ImagePullSecrets[i])
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		p.addEnvironment(container.Env, container.EnvFrom)
	}
	for _, container := range spec.EphemeralContainers {
		p.addEnvironment(container.Env, container.EnvFrom)
	}
	for i := range spec.Volumes {
		p.addVolume(&spec.Volumes[i].VolumeSource)
	}
	return p
}

func (p *podInfo) addSecrets(references ...*corev1.LocalObjectReference) {
	for _, reference := range references {
		if reference != nil {
			p.secrets = append(p.secrets, reference.Name)
		}
	}
}

func (p *podInfo) addEnvironment(variables []corev1.EnvVar, sources []corev1.EnvFromSource) {
	for _, variable := range variables {
		if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
			p.secrets = append(p.secrets, from.SecretKeyRef.Name)
		} else if from != nil && from.ConfigMapKeyRef != nil {
			p.configMaps = append(p.configMaps, from.ConfigMapKeyRef.Name)
		}
	}
	for _, source := range sources {
		if source.SecretRef != nil {
			p.secrets = append(p.secrets, source.SecretRef.Name)
		} else if source.ConfigMapRef != nil {
			p.configMaps = append(p.configMaps, source.ConfigMapRef.Name)
		}
	}
}

func (p *podInfo) addVolume(v *corev1.VolumeSource) {
	switch {
	case v.Secret != nil:
		p.secrets = append(p.secrets, v.Secret.SecretName)
	case v.ConfigMap != nil:
		p.configMaps = append(p.configMaps, v.ConfigMap.Name)
	case v.Projected != nil:
		for _, source := range v.Projected.Sources {
			if source.Secret != nil {
				p.secrets = append(p.secrets, source.Secret.Name)
			} else if source.ConfigMap != nil {
				p.configMaps = append(p.configMaps, source.ConfigMap.Name)
			}
		}
	case v.AzureFile != nil:
		p.secrets = append(p.secrets, v.AzureFile.SecretName)
	case v.CSI != nil:
		p.addSecrets(v.CSI.NodePublishSecretRef)
	case v.CephFS != nil:
		p.addSecrets(v.CephFS.SecretRef)
	case v.Cinder != nil:
		p.addSecrets(v.Cinder.SecretRef)
	case v.FlexVolume != nil:
		p.addSecrets(v.FlexVolume.SecretRef)
	case v.ISCSI != nil:
		p.addSecrets(v.ISCSI.SecretRef)
	case v.RBD != nil:
		p.addSecrets(v.RBD.SecretRef)
	case v.ScaleIO != nil:
		p.addSecrets(v.ScaleIO.SecretRef)
	case v.StorageOS != nil:
		p.addSecrets(v.StorageOS.SecretRef)
	}
}
