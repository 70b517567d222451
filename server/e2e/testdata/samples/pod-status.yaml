apiVersion: v1
kind: Pod
metadata: {name: running, labels: {a: b}}
spec:
  containers: [{name: app, image: "app:1"}]
  nodeName: board
  readinessGates: [{conditionType: a}, {conditionType: b}]
status:
  phase: Running
  observedGeneration: 1
  conditions: [{type: a, status: "True", observedGeneration: 1}]
  podIP: 192.0.2.1
  podIPs: [{ip: 192.0.2.1}, {ip: "fd00::1"}]
  hostIP: 192.0.2.9
  hostIPs: [{ip: 192.0.2.9}, {ip: "fd00::9"}]
  containerStatuses: [{name: app, ready: true, restartCount: 2, state: {running: {}}, user: {linux: {uid: 1, gid: 1, supplementalGroups: [1]}}}]
spoil:
  status: [status, spec.nodeName, metadata.labels, metadata.ownerReferences, metadata.deletionTimestamp]
  update: [status.phase]
  try:
    metadata.ownerReferences: [[{apiVersion: v1, kind: Node, name: a, uid: b}]]
    metadata.deletionTimestamp: ["2020-01-01T00:00:00Z"]
    status.nominatedNodeName: [other, Bad name]
    status.resize: [other]
    status.podIP: [192.0.2.01]
    status.podIPs: [[{ip: 192.0.2.1}, {ip: 192.0.2.2}], [{ip: 192.0.2.1}, {ip: "fd00::2"}]]
    status.extendedResourceClaimStatus: [{resourceClaimName: Bad name, requestMappings: []}]
    status.containerStatuses[0].stopSignal: [SIGHUP]
    status.containerStatuses[0].allocatedResources: [{cpu: "0.0001"}, {cpu: "-1"}]
    status.containerStatuses[0].resources: [{limits: {cpu: "0.0001"}}]
    status.containerStatuses[0].allocatedResourcesStatus: [[{name: other}]]
    status.containerStatuses[0].volumeMounts: [[{name: a, mountPath: /a, recursiveReadOnly: other}]]
---
apiVersion: v1
kind: Pod
metadata: {name: always}
spec:
  containers: [{name: a, image: app}, {name: b, image: app}]
  initContainers: [{name: s, image: app, restartPolicy: Always}, {name: i, image: app}]
  restartPolicy: Always
status:
  containerStatuses: [{name: a, state: {terminated: {exitCode: 0}}}, {name: b, state: {terminated: {exitCode: 1}}}]
  initContainerStatuses: [{name: s, state: {terminated: {exitCode: 0}}}, {name: i, state: {terminated: {exitCode: 0}}}]
  ephemeralContainerStatuses: [{name: e, state: {terminated: {exitCode: 1}}}]
spoil:
  status: ["status.containerStatuses[0].state.terminated",
    "status.containerStatuses[1].state.terminated",
    "status.initContainerStatuses[0].state.terminated",
    "status.initContainerStatuses[1].state.terminated",
    "status.ephemeralContainerStatuses[0].state.terminated"]
---
apiVersion: v1
kind: Pod
metadata: {name: on-failure}
spec:
  containers: [{name: a, image: app}, {name: b, image: app}]
  initContainers: [{name: s, image: app, restartPolicy: Always}, {name: i, image: app}]
  restartPolicy: OnFailure
status:
  containerStatuses: [{name: a, state: {terminated: {exitCode: 0}}}, {name: b, state: {terminated: {exitCode: 1}}}]
  initContainerStatuses: [{name: s, state: {terminated: {exitCode: 0}}}, {name: i, state: {terminated: {exitCode: 0}}}]
  ephemeralContainerStatuses: [{name: e, state: {terminated: {exitCode: 1}}}]
spoil:
  status: ["status.containerStatuses[0].state.terminated",
    "status.containerStatuses[1].state.terminated",
    "status.initContainerStatuses[0].state.terminated",
    "status.initContainerStatuses[1].state.terminated",
    "status.ephemeralContainerStatuses[0].state.terminated"]
---
apiVersion: v1
kind: Pod
metadata: {name: never}
spec:
  containers: [{name: a, image: app}, {name: b, image: app}]
  initContainers: [{name: s, image: app, restartPolicy: Always}, {name: i, image: app}]
  restartPolicy: Never
status:
  containerStatuses: [{name: a, state: {terminated: {exitCode: 0}}}, {name: b, state: {terminated: {exitCode: 1}}}]
  initContainerStatuses: [{name: s, state: {terminated: {exitCode: 0}}}, {name: i, state: {terminated: {exitCode: 0}}}]
  ephemeralContainerStatuses: [{name: e, state: {terminated: {exitCode: 1}}}]
spoil:
  status: ["status.containerStatuses[0].state.terminated",
    "status.containerStatuses[1].state.terminated",
    "status.initContainerStatuses[0].state.terminated",
    "status.initContainerStatuses[1].state.terminated",
    "status.ephemeralContainerStatuses[0].state.terminated"]
---
apiVersion: v1
kind: Pod
metadata: {name: evicted}
spec:
  containers: [{name: app, image: "app:1"}]
status:
  phase: Failed
  reason: Evicted
---
apiVersion: v1
kind: Pod
metadata: {name: succeeded}
spec:
  containers: [{name: app, image: "app:1"}]
status:
  phase: Succeeded
  containerStatuses: [{name: app, state: {terminated: {exitCode: 0, reason: Completed}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: windows}
spec:
  containers: [{name: app, image: "app:1"}]
  os: {name: windows}
spoil:
  status: [status.containerStatuses]
  try:
    status.containerStatuses: [[{name: app, user: {linux: {uid: -1}}}], [{name: app, user: {}}]]
