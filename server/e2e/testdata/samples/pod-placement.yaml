apiVersion: v1
kind: Pod
metadata: {name: names}
spec:
  containers: [{name: app, image: "app:1"}]
  hostname: host
  subdomain: group
  setHostnameAsFQDN: true
  hostAliases: [{ip: 192.0.2.1, hostnames: [a.example]}]
  dnsPolicy: None
  dnsConfig: {nameservers: [192.0.2.53], searches: [example], options: [{name: ndots, value: "1"}]}
spoil:
  create: [spec.hostname, spec.subdomain, spec.hostAliases, spec.dnsPolicy, spec.dnsConfig]
  try:
    spec.hostname: [a.b]
    spec.hostAliases[0].ip: [192.0.2.01, "::ffff:192.0.2.1", "FD00::1"]
    spec.dnsPolicy: [Default, ClusterFirstWithHostNet]
    spec.dnsConfig: [{searches: [Bad]}]
    spec.dnsConfig.nameservers: [[192.0.2.01, "FD00::1"], [192.0.2.1, 192.0.2.2, 192.0.2.3, 192.0.2.4]]
    spec.dnsConfig.searches: [[., a., _a.b_c, a_, ..], [a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a]]
---
apiVersion: v1
kind: Pod
metadata: {name: tolerant}
spec:
  containers: [{name: app, image: "app:1"}]
  tolerations: [{key: a, operator: Equal, value: b, effect: NoExecute, tolerationSeconds: 5}]
  nodeSelector: {disk: fast}
spoil:
  create: [spec.tolerations, spec.nodeSelector]
  update: ["spec.tolerations[0]", "spec.tolerations[1].key", spec.nodeSelector.disk]
  try:
    spec.nodeSelector: [{beta.kubernetes.io/arch: a, beta.kubernetes.io/os: a, beta.kubernetes.io/instance-type: a}, {node-role.kubernetes.io/master: a}, {app.kubernetes.io/created-by: a},
      {failure-domain.beta.kubernetes.io/zone: a, failure-domain.beta.kubernetes.io/region: a}]
    spec.tolerations[0].operator: [Exists, Gt]
    spec.tolerations[0]:
    - {operator: Exists}
    - {operator: Exists, effect: NoSchedule}
    - {key: node.kubernetes.io/not-ready, value: a}
    - {key: node.kubernetes.io/unreachable, effect: NoSchedule}
---
apiVersion: v1
kind: Pod
metadata: {name: gated}
spec:
  containers: [{name: app, image: "app:1"}]
  schedulingGates: [{name: example.com/quota}]
  nodeSelector: {disk: fast}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions: [{key: a, operator: In, values: [b]}]
          matchFields: [{key: metadata.name, operator: NotIn, values: [board]}]
        - {}
      preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 100, preference: {matchExpressions: [{key: a, operator: Gt, values: ["1"]}]}}
spoil:
  create: [spec.schedulingGates, spec.affinity, spec.nodeName]
  update: [spec.schedulingGates, spec.affinity, spec.nodeSelector, spec.nodeName]
  try:
    spec.nodeName: [board]
    spec.nodeSelector.more: [a]
    spec.affinity.podAffinity: [{}]
    spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0].matchExpressions[0].operator: [Exists, DoesNotExist, Lt]
    spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[1].matchExpressions: [[{key: beta.kubernetes.io/os, operator: Exists}]]
    spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].preference.matchExpressions[0].key: [beta.kubernetes.io/os]
---
apiVersion: v1
kind: Pod
metadata: {name: gated-anywhere}
spec:
  containers: [{name: app, image: "app:1"}]
  schedulingGates: [{name: a}, {name: b}]
spoil:
  update: [spec.affinity, spec.nodeSelector]
  try:
    spec.nodeSelector: [{a: b}]
    spec.affinity:
    - {}
    - {nodeAffinity: {}}
    - {podAntiAffinity: {}}
    - {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{}]}}}
---
apiVersion: v1
kind: Pod
metadata: {name: neighbours, labels: {app: web, tier: front}}
spec:
  containers: [{name: app, image: "app:1"}]
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: zone
        labelSelector: {matchLabels: {a: b}, matchExpressions: [{key: c, operator: Exists}]}
        namespaces: [other]
        namespaceSelector: {matchLabels: {a: b}}
        matchLabelKeys: [app]
        mismatchLabelKeys: [tier]
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, podAffinityTerm: {topologyKey: zone, labelSelector: {}}}
spoil:
  create: [spec.affinity, metadata.labels]
  try:
    spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey: [failure-domain.beta.kubernetes.io/zone]
    spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].matchLabelKeys: [[tier], [a], [c]]
    spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].labelSelector.matchLabels: [{app: a}, {tier: a}]
    spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].labelSelector.matchExpressions[0].key: [app, tier]
    spec.affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].podAffinityTerm.matchLabelKeys: [[app], [app, app]]
---
apiVersion: v1
kind: Pod
metadata: {name: spread, labels: {app: web}}
spec:
  containers: [{name: app, image: "app:1"}]
  topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, minDomains: 2, nodeAffinityPolicy: Honor, nodeTaintsPolicy: Ignore,
     labelSelector: {matchLabels: {a: b}}, matchLabelKeys: [app]}
spoil:
  create: [spec.topologySpreadConstraints]
  update: [metadata.labels]
  try:
    spec.topologySpreadConstraints[0].whenUnsatisfiable: [ScheduleAnyway]
    spec.topologySpreadConstraints[0].topologyKey: [failure-domain.beta.kubernetes.io/zone]
    spec.topologySpreadConstraints[0].matchLabelKeys: [[a]]
    spec.topologySpreadConstraints[0].labelSelector: [{matchLabels: {app: a}}, {matchExpressions: [{key: app, operator: Exists}]}]
    spec.topologySpreadConstraints: [[{maxSkew: 1, topologyKey: a, whenUnsatisfiable: ScheduleAnyway}]]
