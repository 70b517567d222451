apiVersion: apps/v1
kind: StatefulSet
metadata: {name: full}
spec:
  replicas: 3
  serviceName: db
  minReadySeconds: 5
  revisionHistoryLimit: 2
  podManagementPolicy: Parallel
  ordinals: {start: 1}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: a, image: "app:1"}]}
status:
  observedGeneration: 1
  replicas: 3
  updatedReplicas: 3
  currentReplicas: 3
  readyReplicas: 2
  availableReplicas: 2
  collisionCount: 2
  currentRevision: a
  conditions: [{type: Odd, status: "True"}]
spoil:
  create: &fields [metadata.name, metadata.annotations, metadata.labels, metadata.finalizers, spec.selector, spec.replicas, spec.serviceName, spec.minReadySeconds, spec.revisionHistoryLimit, spec.podManagementPolicy,
    spec.ordinals, spec.persistentVolumeClaimRetentionPolicy, spec.updateStrategy, spec.template.spec.hostname, spec.template.spec.subdomain,
    spec.template.metadata, spec.template.spec.restartPolicy, spec.template.spec.activeDeadlineSeconds, spec.template.spec.nodeSelector, "spec.template.spec.containers[0].name", status.observedGeneration]
  update: *fields
  status: [status, metadata.labels, metadata.annotations, spec.minReadySeconds]
  try:
    metadata.name: [a.b, 1a, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
    metadata.annotations: [{a: b}]
    metadata.labels: [{a: b}]
    metadata.finalizers: [[plain]]
    spec.template.spec.restartPolicy: [Never, OnFailure, Other]
    spec.template.spec.activeDeadlineSeconds: [0, 5]
    spec.template.spec.nodeSelector: [{beta.kubernetes.io/os: linux}]
    spec.template.spec.containers[0].name: [b, ""]
    spec.selector.matchExpressions: [[{key: app, operator: Exists}], [{key: app, operator: DoesNotExist}], [{key: app, operator: Odd}], [{key: b, operator: NotIn, values: ["Bad value!"]}]]
    spec.serviceName: [a.b, 1a]
    spec.template.spec.hostname: [Bad!]
    spec.template.spec.subdomain: [Bad!]
    spec.updateStrategy: [{type: OnDelete}, {type: Recreate}, {type: OnDelete, rollingUpdate: {}}, {type: Other, rollingUpdate: {}}]
    spec.updateStrategy.rollingUpdate.maxUnavailable: [0, 2, 101%]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: claims}
spec:
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec:
      containers: [{name: a, image: "app:1", volumeMounts: [{name: data, mountPath: /data}]}]
  volumeClaimTemplates:
  - metadata: {name: data, labels: {a: b}}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
spoil:
  create: [spec.volumeClaimTemplates, spec.template.spec.volumes, "spec.template.spec.containers[0].volumeDevices"]
  update: ["spec.volumeClaimTemplates[0].metadata.name", "spec.volumeClaimTemplates[0].kind", "spec.volumeClaimTemplates[0].spec.accessModes", spec.template.spec.volumes]
  try:
    spec.volumeClaimTemplates[0].kind: [Other]
    spec.volumeClaimTemplates[0].apiVersion: [v1, other/v2]
    spec.volumeClaimTemplates[0].status: [{phase: Bound, capacity: {storage: "0.0001"}}]
    spec.volumeClaimTemplates[0].spec.resources.requests.storage: [100m]
    spec.volumeClaimTemplates[0].spec.dataSource: [{kind: PersistentVolumeClaim, name: a}, {kind: Other, name: a}]
    spec.template.spec.volumes: [[{name: data, hostPath: {path: ""}}], [{name: b, hostPath: {path: ""}}], [{name: b}, {name: b}]]
    spec.template.spec.containers[0].volumeDevices: [[{name: data, devicePath: /dev/a}]]
