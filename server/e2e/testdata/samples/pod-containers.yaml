apiVersion: v1
kind: Pod
metadata: {name: basic, labels: {a: b}}
spec:
  containers:
  - {name: app, image: "app:1", command: [run], args: [fast], workingDir: /srv, imagePullPolicy: Never, stdin: true, tty: true,
     terminationMessagePath: /last, terminationMessagePolicy: FallbackToLogsOnError}
  restartPolicy: OnFailure
  terminationGracePeriodSeconds: 5
  activeDeadlineSeconds: 60
  serviceAccountName: runner
  automountServiceAccountToken: false
  enableServiceLinks: false
  schedulerName: mine
  nodeName: board
  imagePullSecrets: [{name: login}]
  readinessGates: [{conditionType: example.com/ready}]
spoil:
  create: [metadata, spec]
  update: [metadata.labels, spec]
  try:
    metadata.name: [a.b, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
    metadata.finalizers: [[plain]]
    spec.serviceAccount: [older]
    spec.hostnameOverride: [Not a name]
    spec.activeDeadlineSeconds: [59, 2147483648]
    spec.containers[0].image: [" app", " "]
    spec.containers[0].restartPolicy: [Always, Never, ""]
    spec.containers[0].restartPolicyRules: [[{action: Restart}]]
    spec.imagePullSecrets: [[{}, {}]]
    spec.priority: [0, 1]
    spec.priorityClassName: [system-node-critical, system-cluster-critical, other, Bad name]
    spec.preemptionPolicy: [Never, PreemptLowerPriority, "", other]
    spec.runtimeClassName: [other, Bad name]
    spec.overhead: [{cpu: "1"}, {cpu: "-1"}, {other: "1"}, {hugepages-2Mi: 2Mi}, {}]
---
apiVersion: v1
kind: Pod
metadata: {name: images}
spec:
  containers: [{name: app, image: app}]
  serviceAccount: older
spoil:
  create: ["spec.containers[0].image", spec.serviceAccount]
  try:
    spec.containers[0].image:
    - app:latest
    - app:Latest
    - App
    - team/App
    - Team/app
    - te_am/app
    - te_am.example/app
    - Te_am/app
    - registry.example:5000/app
    - registry.example:5000
    - registry.example:http/app
    - "[fd00::1]:5000/app"
    - localhost/a__b--c.d
    - a___b
    - app:1:latest
    - app/
    - app@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    - app:latest@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    - app:latest@sha512:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    - app:latest@md5:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    - aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    - aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa:latest
    - aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    - aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    - a.example/aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    - a.example/aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
---
apiVersion: v1
kind: Pod
metadata: {name: ports}
spec:
  containers:
  - name: app
    image: "app:1"
    ports: [{name: web, containerPort: 80, hostPort: 8080, hostIP: 192.0.2.1, protocol: UDP}]
  - {name: second, image: "app:1"}
spoil:
  create: ["spec.containers[0].ports", "spec.containers[1].ports", spec.hostNetwork]
  try:
    spec.hostNetwork: [true]
    spec.containers[0].ports[0].name: ["80", a--b, sixteen-letters-]
    spec.containers[1].ports:
    - [{name: web, containerPort: 81}]
    - [{containerPort: 80}]
    - [{containerPort: 80, protocol: UDP}]
    - [{containerPort: 80, protocol: UDP, hostPort: 8080}]
    - [{containerPort: 80, protocol: UDP, hostPort: 8081}]
    - [{containerPort: 80, protocol: UDP, hostPort: 8080, hostIP: 192.0.2.2}]
    - [{containerPort: 81, protocol: UDP, hostPort: 8080, hostIP: 192.0.2.1}]
    - [{containerPort: 81, protocol: UDP, hostPort: 8080}]
    - [{containerPort: 81}, {containerPort: 81}, {containerPort: 81}]
    - [{containerPort: 81, hostIP: 192.0.2.1}, {containerPort: 81}]
    - [{containerPort: 81, hostPort: 1}, {containerPort: 81, hostPort: 1, hostIP: 0.0.0.0}]
---
apiVersion: v1
kind: Pod
metadata: {name: host-network}
spec:
  hostNetwork: true
  containers:
  - name: app
    image: "app:1"
    ports: [{containerPort: 80}]
  initContainers: [{name: setup, image: "app:1", ports: [{containerPort: 80}]}]
spoil:
  create: ["spec.containers[0].ports", "spec.initContainers[0].ports"]
  try:
    spec.containers[0].ports[0].hostPort: [80, 81]
    spec.initContainers[0].ports[0].hostPort: [81]
---
apiVersion: v1
kind: Pod
metadata: {name: env}
spec:
  containers:
  - name: app
    image: "app:1"
    env:
    - {name: A, value: a}
    - {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: C, valueFrom: {resourceFieldRef: {containerName: app, resource: limits.cpu, divisor: 1m}}}
    - {name: D, valueFrom: {configMapKeyRef: {name: settings, key: d, optional: true}}}
    - {name: E, valueFrom: {secretKeyRef: {name: login, key: e}}}
    envFrom: [{prefix: X_, configMapRef: {name: settings}}, {secretRef: {name: login}}]
spoil:
  create: ["spec.containers[0].env", "spec.containers[0].envFrom"]
  try:
    spec.containers[0].env[0].name: [a=b, é, "1"]
    spec.containers[0].env[0].valueFrom: [{}, {fieldRef: {fieldPath: metadata.uid}}]
    spec.containers[0].env[1]:
    - {name: A, value: $(A)}
    - {name: A, value: "$(A):b"}
    - {name: A, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
    - {name: B, valueFrom: {fileKeyRef: {volumeName: a, path: b, key: c}}}
    spec.containers[0].env[1].valueFrom.secretKeyRef: [{name: a, key: b}]
    spec.containers[0].env[1].valueFrom.fieldRef.apiVersion: [v1, v2]
    spec.containers[0].env[1].valueFrom.fieldRef.fieldPath: [metadata.namespace, metadata.labels, metadata.annotations, spec.host, spec.nodeName,
      spec.serviceAccountName, spec.restartPolicy, spec.schedulerName, status.phase, status.hostIP, status.hostIPs, status.podIP, status.podIPs,
      "metadata.labels['a']", "metadata.labels['A.com/b']", "metadata.annotations['A.com/b']", "metadata.annotations['']", "metadata.name['a']",
      "metadata.labels[a]", "['a']", "metadata.labels[']"]
    spec.containers[0].env[2].valueFrom.resourceFieldRef:
    - {resource: requests.memory, divisor: 1Mi}
    - {resource: requests.memory, divisor: "1024"}
    - {resource: requests.memory, divisor: "1000"}
    - {resource: limits.ephemeral-storage, divisor: 1m}
    - {resource: limits.hugepages-2Mi, divisor: 1Gi}
    - {resource: requests.hugepages-, divisor: "2"}
    - {resource: requests.cpu, divisor: 1k}
    - {resource: requests.cpu, divisor: 1000m}
    - {resource: limits.storage, divisor: "3"}
    spec.containers[0].envFrom[0].prefix: [a=b]
    spec.containers[0].envFrom[0].configMapRef.name: [a-]
    spec.containers[0].envFrom[0].secretRef: [{name: a}]
---
apiVersion: v1
kind: Pod
metadata: {name: mounts}
spec:
  volumes: [{name: scratch, emptyDir: {}}, {name: disk, persistentVolumeClaim: {claimName: disk}}, {name: spare, emptyDir: {}}]
  containers:
  - name: app
    image: "app:1"
    volumeMounts: [{name: scratch, mountPath: /tmp, subPath: a, readOnly: true, recursiveReadOnly: Enabled, mountPropagation: None}]
    volumeDevices: [{name: disk, devicePath: /dev/a}]
spoil:
  create: ["spec.containers[0].volumeMounts", "spec.containers[0].volumeDevices", "spec.volumes[2]", "spec.volumes[0].name"]
  try:
    spec.containers[0].volumeMounts[0]:
    - {name: disk, mountPath: /a}
    - {name: scratch, mountPath: /dev/a}
    - {name: scratch, mountPath: /a, subPathExpr: $(A)}
    - {name: scratch, mountPath: /a, subPathExpr: ../a}
    - {name: scratch, mountPath: /a, mountPropagation: Bidirectional}
    - {name: scratch, mountPath: /a, recursiveReadOnly: Disabled}
    - {name: scratch, mountPath: /a, recursiveReadOnly: IfPossible}
    spec.containers[0].volumeMounts[0].subPathExpr: [a]
    spec.containers[0].volumeMounts[0].mountPropagation: [HostToContainer]
    spec.containers[0].volumeDevices[0].name: [spare]
    spec.containers[0].volumeDevices: [[{}, {}], [{name: disk, devicePath: ../a}, {name: spare, devicePath: ../a}]]
    spec.volumes[2].projected: [{sources: [{serviceAccountToken: {path: token}}]}]
    spec.volumes[2]: [{name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}]
---
apiVersion: v1
kind: Pod
metadata: {name: probes}
spec:
  containers:
  - name: app
    image: "app:1"
    livenessProbe:
      httpGet: {path: /live, port: 80, host: a, scheme: HTTPS, httpHeaders: [{name: X-A, value: b}]}
      initialDelaySeconds: 1
      timeoutSeconds: 2
      periodSeconds: 3
      successThreshold: 1
      failureThreshold: 4
      terminationGracePeriodSeconds: 5
    readinessProbe: {tcpSocket: {port: web}, successThreshold: 2}
    startupProbe: {grpc: {port: 90}}
    lifecycle: {postStart: {exec: {command: [start]}}, preStop: {sleep: {seconds: 30}}}
spoil:
  create: ["spec.containers[0].livenessProbe", "spec.containers[0].readinessProbe", "spec.containers[0].startupProbe",
    "spec.containers[0].lifecycle", spec.terminationGracePeriodSeconds]
  try:
    spec.terminationGracePeriodSeconds: [29, 0, -1]
    spec.containers[0].readinessProbe.terminationGracePeriodSeconds: [0, 1]
    spec.containers[0].startupProbe.successThreshold: [2]
    spec.containers[0].startupProbe.terminationGracePeriodSeconds: [0, 1]
    spec.containers[0].startupProbe: [{exec: {}, httpGet: {}, tcpSocket: {}, grpc: {}}]
    spec.containers[0].lifecycle: [{stopSignal: SIGHUP}, {stopSignal: other, preStop: {httpGet: {port: 80}}}]
    spec.containers[0].lifecycle.preStop: [{tcpSocket: {port: 80}}, {tcpSocket: {port: 0}, sleep: {seconds: 1}}]
---
apiVersion: v1
kind: Pod
metadata: {name: init}
spec:
  containers: [{name: app, image: "app:1"}]
  initContainers:
  - {name: setup, image: "app:1"}
  - {name: sidecar, image: "app:1", restartPolicy: Always, readinessProbe: {exec: {command: [ready]}}, lifecycle: {preStop: {sleep: {seconds: 1}}}}
  volumes: [{name: scratch, emptyDir: {}}]
spoil:
  create: [spec.initContainers, spec.ephemeralContainers]
  update: [spec.initContainers, spec.ephemeralContainers]
  try:
    spec.initContainers[0].name: [app, sidecar]
    spec.initContainers[0].image: ["app "]
    spec.initContainers[0].livenessProbe: [{}]
    spec.initContainers[0].startupProbe: [{}]
    spec.initContainers[0].resizePolicy: [[{resourceName: cpu, restartPolicy: NotRequired}], [{resourceName: cpu, restartPolicy: RestartContainer}]]
    spec.initContainers[1].resizePolicy: [[{resourceName: cpu, restartPolicy: RestartContainer}]]
    spec.initContainers[1].restartPolicy: [Never]
    spec.initContainers[1].ports: [[{containerPort: 1, hostPort: 1}, {containerPort: 2, hostPort: 1}]]
    spec.initContainers: [[{}, {}]]
    spec.ephemeralContainers:
    - [{name: debug, image: app, targetContainerName: setup}]
    - [{name: setup, image: " app", targetContainerName: other}, {}, {}]
    - [{name: debug, image: app, ports: [{}], resources: {limits: {cpu: "1"}}, restartPolicy: Always, lifecycle: {}, livenessProbe: {},
        readinessProbe: {}, startupProbe: {}, resizePolicy: [{}]}]
    - [{name: debug, image: app, ports: [], resizePolicy: [], resources: {limits: {}}}]
    - [{name: debug, image: app, volumeMounts: [{name: scratch, mountPath: /a, subPath: a}, {name: scratch, mountPath: /b, subPathExpr: b}]}]
