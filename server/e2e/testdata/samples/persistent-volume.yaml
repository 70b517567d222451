apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  hostPath: {path: /data}
  persistentVolumeReclaimPolicy: Delete
  storageClassName: fast
  volumeMode: Block
  mountOptions: [ro]
  claimRef: {namespace: team, name: data}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}
status: {phase: Bound, reason: Why, lastPhaseTransitionTime: "2020-01-01T00:00:00Z"}
spoil:
  create: [metadata, spec]
  update: [spec.capacity, spec.accessModes, spec.hostPath, spec.volumeMode, spec.nodeAffinity, spec.storageClassName, spec.claimRef.name, status.phase]
  status: [status, spec.storageClassName, metadata.labels]
  try:
    metadata.name: [UPPER, "a b", "a%b", "."]
    metadata.labels: [{a: b}]
    metadata.finalizers: [[plain], [kubernetes.io/pv-protection, example.com/a]]
    metadata.annotations: [{volume.beta.kubernetes.io/storage-class: a}, {volume.beta.kubernetes.io/mount-options: a}]
    spec.capacity.storage: ["0", "-1", "0.0001", "1.5"]
    spec.capacity: [{cpu: "1"}, {storage: "1", pods: "-0.5"}]
    spec.accessModes: [[ReadWriteOncePod], [ReadWriteOncePod, ReadWriteMany], [ReadWriteOncePod, ReadWriteOncePod], [ReadWriteOncePod, Other]]
    spec.persistentVolumeReclaimPolicy: [Recycle, Retain]
    spec.volumeMode: [Filesystem]
    spec.volumeAttributesClassName: [gold, "", Bad!]
    spec.nfs: [{}]
    spec.local: [{}]
    spec.nodeAffinity.required.nodeSelectorTerms[0].matchExpressions[0].key: [beta.kubernetes.io/arch, failure-domain.beta.kubernetes.io/zone]
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: driven
  annotations: {volume.beta.kubernetes.io/storage-class: old}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOncePod]
  csi: {driver: disks.example.com, volumeHandle: disk}
  storageClassName: new
  volumeAttributesClassName: gold
spoil:
  update: [spec.csi, spec.volumeAttributesClassName, spec.nodeAffinity]
  try:
    spec.csi.controllerExpandSecretRef: [{name: keys, namespace: team}, {name: a.b, namespace: team}, {}]
    spec.csi.nodeExpandSecretRef: [{name: keys, namespace: team}]
    spec.nodeAffinity: [{}, {required: {nodeSelectorTerms: [{}]}}]
