apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: least}
spec:
  minAvailable: 50%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app: a}}
status:
  observedGeneration: 1
  disruptionsAllowed: 1
  currentHealthy: 2
  desiredHealthy: 3
  expectedPods: 4
  disruptedPods: {a: "2001-01-01T00:00:00Z"}
  conditions: [{type: DisruptionAllowed, status: "True", reason: Enough, lastTransitionTime: "2001-01-01T00:00:00Z", observedGeneration: 1}]
spoil:
  create: &fields [metadata.name, metadata.labels, metadata.annotations, metadata.finalizers, spec, status.expectedPods]
  update: *fields
  status: [status, metadata.labels, spec.minAvailable]
  try:
    metadata.name: [a.b, 1a, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
    metadata.annotations: [{a: b}]
    metadata.labels: [{a: b}]
    metadata.finalizers: [[plain]]
    spec.selector.matchExpressions: [[{key: app, operator: Exists}], [{key: app, operator: DoesNotExist}], [{key: app, operator: Odd}], [{key: b, operator: NotIn, values: ["Bad value!"]}]]
    spec.minAvailable: [0, 1, 101, -1, "0%", "100%", "101%", "-1%", "1", "%", "00%", "99999999999999999999%"]
    spec.maxUnavailable: [1, -1]
    spec.unhealthyPodEvictionPolicy: [IfHealthyBudget]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: most}
spec: {maxUnavailable: 1}
spoil:
  create: [spec]
  try:
    spec.maxUnavailable: [0, 1, 101, -1, "0%", "100%", "101%", "-1%", "1", "%", "00%", "99999999999999999999%"]
