apiVersion: batch/v1
kind: CronJob
metadata: {name: full}
spec:
  schedule: "*/5 * * * *"
  timeZone: Europe/Oslo
  startingDeadlineSeconds: 10
  concurrencyPolicy: Forbid
  suspend: true
  successfulJobsHistoryLimit: 2
  failedJobsHistoryLimit: 2
  jobTemplate:
    metadata: {labels: {a: b}}
    spec:
      parallelism: 2
      template:
        spec: {restartPolicy: Never, containers: [{name: a, image: "app:1"}]}
status:
  active: [{name: a}]
  lastScheduleTime: "2001-01-01T00:00:00Z"
spoil:
  create: &fields [metadata.name, metadata.labels, metadata.annotations, metadata.finalizers, spec.schedule, spec.timeZone, spec.startingDeadlineSeconds, spec.concurrencyPolicy, spec.suspend, spec.successfulJobsHistoryLimit,
    spec.failedJobsHistoryLimit, spec.jobTemplate.metadata, spec.jobTemplate.spec.parallelism, spec.jobTemplate.spec.selector, spec.jobTemplate.spec.manualSelector,
    spec.jobTemplate.spec.completionMode, spec.jobTemplate.spec.podFailurePolicy, spec.jobTemplate.spec.successPolicy, spec.jobTemplate.spec.podReplacementPolicy,
    spec.jobTemplate.spec.backoffLimitPerIndex, spec.jobTemplate.spec.maxFailedIndexes, spec.jobTemplate.spec.managedBy,
    spec.jobTemplate.spec.template.spec.restartPolicy, spec.jobTemplate.spec.template.spec.nodeSelector, "spec.jobTemplate.spec.template.spec.containers[0].name", status.active]
  update: *fields
  status: [status, metadata.labels, spec.suspend]
  try:
    metadata.name: [a.b, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
    metadata.labels: [{a: b}]
    metadata.annotations: [{a: b}]
    metadata.finalizers: [[plain]]
    spec.schedule: ["@hourly", "@every 1h", "@every x", "@reboot", "* * * * * *", "* * * *", "60 * * * *", "0 0 31 2 *", "0 0 ? jan-mar MON", "0 0 * * 7", "*/0 * * * *",
      "TZ=UTC * * * * *", "CRON_TZ=UTC * * * * *", "TZ=Nowhere * * * * *", " ", ", * * * *", "TZ * * * *"]
    spec.timeZone: [UTC, Local, local, Etc/GMT+1, Europe, Europe//Oslo, Europe/./Oslo, -a, America/Argentina/ComodRivadavia]
    spec.concurrencyPolicy: [Allow, Replace]
    spec.jobTemplate.spec.selector: [{}, {matchLabels: {a: b}}]
    spec.jobTemplate.spec.manualSelector: [true, false]
    spec.jobTemplate.spec.completionMode: [Indexed]
    spec.jobTemplate.spec.backoffLimitPerIndex: [1]
    spec.jobTemplate.spec.maxFailedIndexes: [1]
    spec.jobTemplate.spec.managedBy: [plain]
    spec.jobTemplate.spec.podReplacementPolicy: [Other]
    spec.jobTemplate.spec.successPolicy: [{rules: [{succeededCount: 1}]}]
    spec.jobTemplate.spec.podFailurePolicy: [{rules: [{action: Ignore, onPodConditions: [{type: A}]}]}]
    spec.jobTemplate.spec.template.spec.restartPolicy: [OnFailure, Always]
    spec.jobTemplate.spec.template.spec.nodeSelector: [{beta.kubernetes.io/os: linux}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: bare}
spec:
  schedule: "@daily"
  jobTemplate:
    spec:
      template:
        spec: {restartPolicy: Never, containers: [{name: a, image: "app:1"}]}
spoil:
  create: [spec.schedule]
  update: [spec.schedule]
  try:
    spec.schedule: ["TZ=UTC * * * * *", "CRON_TZ=UTC * * * * *"]
