apiVersion: v1
kind: Pod
metadata: {name: amounts}
spec:
  containers:
  - name: app
    image: "app:1"
    resources: {limits: {cpu: "1", memory: 1Gi}, requests: {cpu: 500m}}
    resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]
spoil:
  create: ["spec.containers[0].resources", "spec.containers[0].resizePolicy", spec.restartPolicy, spec.initContainers]
  update: ["spec.containers[0].resources.limits.cpu", "spec.containers[0].resizePolicy[0].restartPolicy"]
  try:
    spec.restartPolicy: [Never]
    spec.containers[0].resources.limits.cpu: [100m, 1000m, "0", "-1", "1.00001"]
    spec.initContainers: [[{name: setup, image: app, resources: {limits: {cpu: "1"}}}]]
    spec.containers[0].resources:
    - {limits: {cpu: "0", memory: "0"}}
    - {limits: {cpu: "1", memory: "1"}, requests: {cpu: "0", memory: "0"}}
    - {limits: {memory: 100m, ephemeral-storage: "1.5"}}
    - {requests: {ephemeral-storage: 1Gi}}
    - {requests: {storage: 1Gi, pods: "0.5", requests.cpu: "1"}}
    - {requests: {kubernetes.io/other: "0.5", a.kubernetes.io/b: "1"}}
    - {limits: {example.com/gpu: "1"}}
    - {limits: {example.com/gpu: "0.5"}}
    - {limits: {requests.example.com/gpu: "1", a/b/c: "1"}}
    - {requests: {example.com/gpu: "1"}}
    - {requests: {example.com/gpu: "1"}, limits: {example.com/gpu: "2"}}
    - {limits: {hugepages-2Mi: 4Mi}}
    - {limits: {hugepages-2Mi: 4Mi, hugepages-1Gi: 1Gi, cpu: "1"}}
    - {limits: {hugepages-2Mi: 3Mi, hugepages-big: "1", hugepages-0: "0", hugepages-1m: "1", hugepages-1e3: 1k, hugepages-1Ei: "0", cpu: "1"}}
    - {requests: {hugepages-2Mi: 2Mi, memory: 1Gi}}
    - {requests: {hugepages-2Mi: 2Mi, memory: 1Gi}, limits: {hugepages-2Mi: 4Mi}}
---
apiVersion: v1
kind: Pod
metadata: {name: whole}
spec:
  resources: {limits: {cpu: "4", memory: 4Gi}}
  initContainers:
  - {name: early, image: "app:1", resources: {requests: {memory: 1Gi}}}
  - {name: sidecar, image: "app:1", restartPolicy: Always, resources: {requests: {cpu: "1", memory: 512Mi}}}
  - {name: late, image: "app:1", resources: {requests: {cpu: "2"}}}
  containers:
  - name: app
    image: "app:1"
    resources: {limits: {cpu: 1500m, hugepages-2Mi: 4Mi}}
spoil:
  create: [spec.resources, spec.os, "spec.initContainers[0].resources"]
  update: [spec.resources.limits.cpu]
  try:
    spec.os: [{name: windows}]
    spec.initContainers[0].resources: [{limits: {cpu: "5"}, requests: {cpu: "1"}}]
    spec.resources.limits.cpu: ["1", "3", "5"]
    spec.resources.claims: [[], [{name: a}]]
    spec.resources:
    - {requests: {cpu: "3"}}
    - {requests: {cpu: "2"}}
    - {requests: {cpu: "4", memory: 4Gi}, limits: {cpu: "4", memory: 4Gi}}
    - {requests: {cpu: "4", hugepages-2Mi: 4Mi}}
    - {limits: {cpu: "4", hugepages-2Mi: 2Mi}}
    - {limits: {hugepages-2Mi: 8Mi}}
    - {limits: {memory: "4000000000.5"}}
    - {limits: {ephemeral-storage: 1Gi, example.com/gpu: "1", other: "1", pods: "1", limits.cpu: "1", requests.hugepages-2Mi: "1"}}
---
apiVersion: v1
kind: Pod
metadata: {name: whole-only}
spec:
  containers:
  - name: app
    image: "app:1"
    resources: {limits: {cpu: "1", memory: 1Gi}}
spoil:
  create: [spec.resources]
  try:
    spec.resources: [{}, {limits: {}}, {limits: {cpu: "1"}}, {requests: {cpu: "1"}}, {limits: {cpu: "1", memory: 1Gi}}, {limits: {hugepages-2Mi: 2Mi}}]
---
apiVersion: v1
kind: Pod
metadata: {name: claims}
spec:
  resourceClaims: [{name: gpu, resourceClaimName: shared}, {name: nic, resourceClaimTemplateName: own}]
  nodeName: board
  containers:
  - name: app
    image: "app:1"
    resources: {claims: [{name: gpu}, {name: nic, request: fast}]}
status:
  resourceClaimStatuses: [{name: nic, resourceClaimName: made}]
spoil:
  create: [spec.resourceClaims, "spec.containers[0].resources", metadata.annotations]
  status: [status.resourceClaimStatuses]
  try:
    metadata.annotations: [{kubernetes.io/config.mirror: a}]
    spec.resourceClaims[0].resourceClaimTemplateName: [own, Bad name]
    spec.resourceClaims: [[{name: Bad, resourceClaimName: a}, {name: Bad, resourceClaimName: a}]]
    spec.containers[0].resources.claims:
    - [{name: gpu}, {name: gpu, request: a}]
    - [{name: gpu, request: a}, {name: gpu}]
    - [{name: gpu, request: a}, {name: gpu, request: a}]
    - [{name: gpu, request: a}, {name: gpu, request: b}]
