apiVersion: v1
kind: ReplicationController
metadata: {name: full}
spec:
  replicas: 3
  minReadySeconds: 5
  selector: {app: a}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: a, image: "app:1"}]}
status:
  observedGeneration: 1
  replicas: 3
  fullyLabeledReplicas: 3
  readyReplicas: 2
  availableReplicas: 2
  conditions: [{type: Odd, status: "True"}]
spoil:
  create: &fields [metadata.name, metadata.annotations, metadata.labels, metadata.finalizers, spec.selector, spec.replicas, spec.minReadySeconds,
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
  differs:
    update spec.template.spec.nodeSelector: kube-apiserver warns about the template that is replaced, and Coracle about the new one.
---
apiVersion: v1
kind: ReplicationController
metadata: {name: bare}
spec:
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: a, image: "app:1"}]}
