apiVersion: apps/v1
kind: DaemonSet
metadata: {name: full}
spec:
  minReadySeconds: 5
  revisionHistoryLimit: 2
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}}
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: a, image: "app:1"}]}
status:
  observedGeneration: 1
  currentNumberScheduled: 1
  numberMisscheduled: 2
  desiredNumberScheduled: 3
  numberReady: 4
  updatedNumberScheduled: 5
  numberAvailable: 6
  numberUnavailable: 7
  collisionCount: 2
  conditions: [{type: Odd, status: "True"}]
spoil:
  create: &fields [metadata.name, metadata.annotations, metadata.labels, metadata.finalizers, spec.selector, spec.minReadySeconds, spec.revisionHistoryLimit, spec.updateStrategy,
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
    spec.updateStrategy: [{type: OnDelete}, {type: OnDelete, rollingUpdate: {maxSurge: -1}}, {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}]
    spec.updateStrategy.rollingUpdate.maxSurge: [0, 1, 101, -1, "0%", "100%", "101%", "-1%", "1", "%", "00%", "99999999999999999999%"]
    spec.updateStrategy.rollingUpdate.maxUnavailable: [0, 1, 101, -1, "0%", "100%", "101%", "-1%", "1", "%", "00%", "99999999999999999999%"]
  differs:
    status metadata.annotations.deprecated.daemonset.template.generation: A write of the status ignores this annotation, so it need not be a number.
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: counted, annotations: {deprecated.daemonset.template.generation: "5"}}
spec:
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {nodeSelector: {b: c, a: b}, containers: [{name: a, image: "app:1"}]}
spoil:
  create: [metadata.annotations]
  update: [metadata.annotations, spec.template.spec.nodeSelector.a]
  status: [metadata.annotations]
  try:
    metadata.annotations: [{deprecated.daemonset.template.generation: "-1"}, {deprecated.daemonset.template.generation: "+07"}]
  differs:
    status metadata.annotations.deprecated.daemonset.template.generation: A write of the status ignores this annotation, so it need not be a number.
