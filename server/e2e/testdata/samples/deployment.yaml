apiVersion: apps/v1
kind: Deployment
metadata: {name: full}
spec:
  replicas: 3
  minReadySeconds: 5
  revisionHistoryLimit: 2
  progressDeadlineSeconds: 6
  paused: true
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}}
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: a, image: "app:1"}]}
status:
  observedGeneration: 1
  replicas: 3
  updatedReplicas: 3
  readyReplicas: 2
  availableReplicas: 2
  unavailableReplicas: 1
  collisionCount: 2
  conditions: [{type: Odd, status: "True"}]
spoil:
  create: &fields [metadata.name, metadata.annotations, metadata.labels, metadata.finalizers, spec.selector, spec.replicas, spec.minReadySeconds, spec.revisionHistoryLimit, spec.progressDeadlineSeconds, spec.paused, spec.strategy,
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
    spec.strategy: [{type: Recreate}, {type: Recreate, rollingUpdate: {}}]
    spec.strategy.rollingUpdate.maxSurge: [0, 1, 101, -1, "0%", "100%", "101%", "-1%", "1", "%", "00%", "99999999999999999999%"]
    spec.strategy.rollingUpdate.maxUnavailable: [0, 1, 101, -1, "0%", "100%", "101%", "-1%", "1", "%", "00%", "99999999999999999999%"]
    status.terminatingReplicas: [1, -1]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: bare}
spec:
  selector: {matchExpressions: [{key: app, operator: In, values: [b, a]}]}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: a, image: "app:1"}, {name: b, image: "app:2"}]}
spoil:
  create: [metadata.annotations]
  update: [metadata.annotations]
  try:
    metadata.annotations: [{deprecated.deployment.rollback.to: "1"}, {deprecated.deployment.rollback.to: "-1"}, {deprecated.deployment.rollback.to: x}]
