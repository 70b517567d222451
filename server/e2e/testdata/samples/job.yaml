apiVersion: batch/v1
kind: Job
metadata: {name: manual}
spec:
  parallelism: 2
  completions: 3
  activeDeadlineSeconds: 60
  backoffLimit: 2
  ttlSecondsAfterFinished: 5
  managedBy: example.com/queue
  manualSelector: true
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {restartPolicy: Never, containers: [{name: a, image: "app:1"}]}
status:
  active: 2
  ready: 2
  terminating: 1
  succeeded: 1
  failed: 1
  uncountedTerminatedPods: {succeeded: [a], failed: [b]}
  conditions: [{type: Odd, status: "True"}]
spoil:
  create: &fields [metadata.name, metadata.annotations, metadata.labels, metadata.finalizers, spec.selector, spec.parallelism, spec.completions,
    spec.activeDeadlineSeconds, spec.backoffLimit, spec.ttlSecondsAfterFinished, spec.managedBy, spec.suspend, spec.completionMode,
    spec.podReplacementPolicy, spec.backoffLimitPerIndex, spec.maxFailedIndexes, spec.successPolicy, spec.podFailurePolicy, status.active,
    spec.template.metadata, spec.template.spec.restartPolicy, spec.template.spec.activeDeadlineSeconds, spec.template.spec.nodeSelector, "spec.template.spec.containers[0].name"]
  update: *fields
  status: [status, metadata.labels, spec.parallelism]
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
    spec.managedBy: [example.com/aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, example.com/aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
    spec.suspend: [true]
    spec.completionMode: [Indexed, Other, ""]
    spec.podReplacementPolicy: [Failed, Other, ""]
    spec.backoffLimitPerIndex: [1, -1]
    spec.maxFailedIndexes: [1, -1]
    spec.successPolicy: [{}, {rules: [{succeededCount: 1}]}]
    spec.podFailurePolicy: [{}]
    status.completedIndexes: ["1", x]
    status.failedIndexes: ["1", x, ""]
    status.completionTime: ["2001-01-01T00:00:00Z"]
    status.startTime: ["2001-01-01T00:00:00Z"]
    status.uncountedTerminatedPods.failed: [[a]]
---
apiVersion: batch/v1
kind: Job
metadata: {name: indexed}
spec:
  completionMode: Indexed
  parallelism: 5
  completions: 5
  backoffLimitPerIndex: 1
  maxFailedIndexes: 5
  manualSelector: true
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {restartPolicy: Never, containers: [{name: a, image: "app:1"}]}
status: {succeeded: 2, failed: 1, completedIndexes: 0-1, failedIndexes: "3"}
spoil:
  create: &fields [metadata.name, spec.completionMode, spec.parallelism, spec.completions, spec.backoffLimitPerIndex, spec.maxFailedIndexes,
    spec.template.spec.restartPolicy]
  update: *fields
  status: [status]
  try:
    metadata.name: [a.b, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
    spec.completionMode: [NonIndexed]
    spec.parallelism: [100000, 100001]
    spec.completions: [100000, 100001]
    spec.template.spec.restartPolicy: [OnFailure]
    status.completedIndexes: &indexes ["0-4", "0-5", "1-1", "2-1", "0,0", "0-2,2", "4,2", "0-1-2", "-1", "1,", "+0,01,2", " 1", "0,1,4"]
    status.failedIndexes: *indexes
---
apiVersion: batch/v1
kind: Job
metadata: {name: success-policy}
spec:
  completionMode: Indexed
  completions: 5
  successPolicy: {rules: [{succeededIndexes: "0,2-3", succeededCount: 3}]}
  manualSelector: true
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {restartPolicy: Never, containers: [{name: a, image: "app:1"}]}
spoil:
  create: [spec.successPolicy]
  update: [spec.successPolicy]
  try:
    spec.successPolicy.rules[0].succeededIndexes: ["0-4", "0-5", "1-1", "2-1", "0,0", "0-2,2", "4,2", "0-1-2", "-1", "1,", "+0,01,2", " 1", "0,1,4"]
---
apiVersion: batch/v1
kind: Job
metadata: {name: failure-policy}
spec:
  podFailurePolicy:
    rules:
    - {action: FailJob, onExitCodes: {containerName: a, operator: In, values: [1, 2]}}
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "False"}]}
  manualSelector: true
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {restartPolicy: Never, containers: [{name: a, image: "app:1"}]}
spoil:
  create: [spec.podFailurePolicy, spec.podReplacementPolicy, spec.template.spec.restartPolicy]
  update: ["spec.podFailurePolicy.rules[0].action"]
  try:
    spec.podReplacementPolicy: [TerminatingOrFailed, Other]
    spec.template.spec.restartPolicy: [OnFailure, Always]
    spec.podFailurePolicy.rules[0].action: [FailIndex, Count]
    spec.podFailurePolicy.rules[0].onExitCodes: [{operator: NotIn, values: [0]}]
    spec.podFailurePolicy.rules[0].onPodConditions: [[{type: A}]]
---
apiVersion: batch/v1
kind: Job
metadata: {name: suspended}
spec:
  suspend: true
  parallelism: 4
  manualSelector: true
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {restartPolicy: OnFailure, containers: [{name: a, image: "app:1"}]}
spoil:
  update: [spec.suspend, spec.completions, spec.template.metadata, spec.template.spec.nodeSelector, spec.template.spec.tolerations, spec.template.spec.affinity,
    spec.template.spec.schedulingGates, spec.template.spec.schedulerName, "spec.template.spec.containers[0].resources"]
  try:
    spec.completions: [4]
    spec.template.metadata.annotations: [{a: b}]
    spec.template.spec.nodeSelector: [{a: b}]
    spec.template.spec.tolerations: [[{operator: Exists}]]
    spec.template.spec.schedulingGates: [[{name: a}]]
    spec.template.spec.containers[0].resources: [{limits: {cpu: "1"}}]
    spec.template.spec.affinity:
    - {}
    - {nodeAffinity: {}}
    - {podAffinity: {}}
    - {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}}
