apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: pending}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}, limits: {storage: 2Gi}}
  selector: {matchLabels: {a: b}}
  storageClassName: fast
  volumeMode: Block
  volumeAttributesClassName: gold
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: monday}
spoil:
  create: [metadata, spec, status]
  update: [metadata.annotations, spec]
  try:
    metadata.finalizers: [[plain]]
    metadata.annotations: [{volume.beta.kubernetes.io/storage-class: fast}, {volume.beta.kubernetes.io/storage-provisioner: a}]
    spec.accessModes: [[ReadWriteOncePod], [ReadWriteOncePod, ReadWriteMany], [ReadWriteOncePod, Other]]
    spec.resources.requests.storage: ["0", "-1", "0.0001", 1024Mi, 2Gi]
    spec.resources.limits.storage: ["-1", "0.0001"]
    spec.volumeName: [disk, Bad!]
    spec.dataSource: [{kind: PersistentVolumeClaim, name: a}, {apiGroup: "", kind: PersistentVolumeClaim}, {kind: Pod, name: a}]
    spec.dataSourceRef:
    - {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: monday}
    - {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: monday, namespace: team}
    - {kind: PersistentVolumeClaim, name: monday}
    status: [{phase: Bound}]
  differs:
    update spec.dataSource.apiGroup: The change is refused, and Coracle also says that the group is malformed.
    update spec.dataSourceRef.apiGroup: The change is refused, and Coracle also says that the group is malformed.
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: populated}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  dataSourceRef: {apiGroup: example.com, kind: Backup, name: monday}
spoil:
  create: [spec.dataSourceRef, spec.dataSource]
  update: [spec.storageClassName, spec.dataSource.name, spec.dataSourceRef.namespace]
  try:
    spec.dataSourceRef.namespace: ["", team]
    spec.dataSource: [{}, {apiGroup: Bad!, kind: Backup, name: monday}]
    spec.storageClassName: ["", fast]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: bound}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  volumeName: disk
  volumeAttributesClassName: gold
status:
  phase: Bound
  accessModes: [ReadWriteMany, ReadWriteOnce]
  capacity: {storage: 512Mi}
  allocatedResources: {storage: 1Gi}
  allocatedResourceStatuses: {storage: NodeResizePending}
  conditions: [{type: Resizing, status: "True"}]
  currentVolumeAttributesClassName: silver
  modifyVolumeStatus: {targetVolumeAttributesClassName: gold, status: Pending}
spoil:
  update: [spec.resources, spec.volumeName, spec.volumeAttributesClassName, status.phase]
  status: [status, spec.volumeName, metadata.annotations]
  try:
    metadata.annotations: [{volume.beta.kubernetes.io/storage-class: fast}]
    spec.resources.requests.storage: [2Gi, 513Mi, 512Mi, "0"]
    spec.resources.limits: [{storage: 2Gi}]
    status.capacity: [{storage: "-1"}, {storage: "0.0001"}, {pods: "0.5"}]
    status.allocatedResources: [{storage: "-1"}, {storage: "0.0001"}, {cpu: "-1"}, {example.com/a: "0.5"}, {kubernetes.io/a: "1"}]
    status.allocatedResourceStatuses: [{cpu: Other}, {example.com/a: NodeResizeInProgress}]
    status.allocatedResourceStatuses.storage: [ControllerResizeInProgress, ControllerResizeInfeasible, NodeResizeInfeasible, NodeResizeFailed]
