apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: example.com/disks
parameters: {type: ssd}
reclaimPolicy: Retain
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
mountOptions: [ro]
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]
spoil:
  create: [metadata, provisioner, parameters, reclaimPolicy, volumeBindingMode, allowVolumeExpansion, mountOptions, allowedTopologies]
  update: [provisioner, parameters, reclaimPolicy, volumeBindingMode, allowVolumeExpansion, "allowedTopologies[0].matchLabelExpressions[0].key"]
  try:
    metadata.finalizers: [[plain]]
    provisioner: [Example.COM/Disks]
    parameters: [{"": a}]
    reclaimPolicy: [Delete, Recycle]
    allowedTopologies:
    - [{matchLabelExpressions: [{key: a, values: [b, c]}, {key: d, values: [e]}]}, {matchLabelExpressions: [{key: d, values: [e]}, {key: a, values: [c, b]}]}]
    - [{matchLabelExpressions: [{key: a, values: [b]}]}, {matchLabelExpressions: [{key: a, values: [c]}]}]
    - [{}, {}]
    allowedTopologies[0].matchLabelExpressions[0].key: [failure-domain.beta.kubernetes.io/zone]
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: disks.example.com}
spec:
  attachRequired: false
  podInfoOnMount: true
  storageCapacity: true
  requiresRepublish: true
  seLinuxMount: true
  fsGroupPolicy: File
  volumeLifecycleModes: [Ephemeral]
  tokenRequests: [{audience: vault, expirationSeconds: 600}]
spoil:
  create: [metadata, spec]
  update: [spec]
  try:
    metadata.name: [Upper, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
    metadata.finalizers: [[plain]]
    spec.fsGroupPolicy: [None]
    spec.nodeAllocatableUpdatePeriodSeconds: [1, 10]
    spec.tokenRequests: [[{audience: a}, {audience: a, expirationSeconds: 1}]]
    spec.tokenRequests[0].expirationSeconds: [599, 4294967296, 4294967297]
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: board}
spec:
  drivers: [{name: disks.example.com, nodeID: board, topologyKeys: [example.com/zone], allocatable: {count: 4}}]
spoil:
  create: [metadata, spec]
  update: [spec]
  try:
    metadata.finalizers: [[plain]]
    spec.drivers[0].name: [Upper, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
    spec.drivers[0].nodeID: [aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
    spec.drivers[0].topologyKeys[0]: [Zone, Example.com/zone]
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: room}
storageClassName: fast
capacity: 1Gi
maximumVolumeSize: 1Mi
nodeTopology: {matchLabels: {zone: a}}
spoil:
  create: [metadata, storageClassName, capacity, maximumVolumeSize, nodeTopology]
  update: [storageClassName, capacity, nodeTopology]
  try:
    metadata.finalizers: [[plain]]
    capacity: ["-1", "0", "0.0001"]
    maximumVolumeSize: ["-1"]
    nodeTopology: [{matchLabels: {beta.kubernetes.io/os: a}}, {matchExpressions: [{key: beta.kubernetes.io/arch, operator: In, values: [Bad!]}]}, {matchExpressions: [{key: beta.kubernetes.io/arch, operator: Exists}]}]
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: attached}
spec: {attacher: disks.example.com, nodeName: board, source: {persistentVolumeName: disk}}
status:
  attached: true
  attachmentMetadata: {device: sda}
  attachError: {message: failed}
  detachError: {message: failed}
spoil:
  create: [metadata, spec, status.attached]
  update: [spec, status.attached]
  status: [status, spec.nodeName, metadata.labels, metadata.annotations, metadata.finalizers]
  try:
    metadata.labels: [{a: b}]
    metadata.annotations: [{a: b}]
    metadata.finalizers: [[plain], [example.com/a]]
    spec.attacher: [Upper, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
    spec.source.inlineVolumeSpec: [{}]
    status.attachError.errorCode: [-1, 1]
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: inline}
spec:
  attacher: disks.example.com
  nodeName: board
  source:
    inlineVolumeSpec: {accessModes: [ReadWriteOnce], csi: {driver: disks.example.com, volumeHandle: disk}}
spoil:
  create: [spec.source.inlineVolumeSpec]
  try:
    spec.source.inlineVolumeSpec.capacity: [{storage: "0.0001"}]
    spec.source.inlineVolumeSpec.claimRef: [{}]
    spec.source.inlineVolumeSpec.storageClassName: [fast, Bad!]
    spec.source.inlineVolumeSpec.volumeMode: [Filesystem, Block, Other]
    spec.source.inlineVolumeSpec.persistentVolumeReclaimPolicy: [Retain, Delete, Other]
    spec.source.inlineVolumeSpec.nodeAffinity: [{}]
    spec.source.inlineVolumeSpec.volumeAttributesClassName: [gold, ""]
    spec.source.inlineVolumeSpec.hostPath: [{path: /a}]
    spec.source.inlineVolumeSpec: [{accessModes: [ReadWriteOnce], local: {path: /a}}, {accessModes: [ReadWriteOnce], rbd: {}}]
