apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: scheduled}
eventTime: "2020-01-01T00:00:00.000001Z"
series: {count: 2, lastObservedTime: "2020-01-01T00:00:01.000000Z"}
reportingController: example.com/scheduler
reportingInstance: scheduler-1
action: Binding
reason: Scheduled
note: bound
type: Normal
regarding: {apiVersion: v1, kind: Pod, name: web, namespace: event}
related: {kind: Node, name: board}
spoil:
  create: &all [metadata.name, eventTime, series, reportingController, reportingInstance, action, reason, note, type, regarding, related,
    deprecatedCount, deprecatedSource, deprecatedFirstTimestamp, deprecatedLastTimestamp]
  update: *all
  try:
    type: [Warning]
    eventTime: ["2021-01-01T00:00:00.000000Z"]
    series.count: [1]
    deprecatedCount: [1]
    deprecatedSource: [{component: c}]
    deprecatedFirstTimestamp: ["2020-01-01T00:00:00Z"]
    deprecatedLastTimestamp: ["2020-01-01T00:00:00Z"]
