apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: plain}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
  minReplicas: 2
status:
  observedGeneration: 1
  lastScaleTime: "2020-01-01T00:00:00Z"
  currentReplicas: 2
  desiredReplicas: 3
  currentMetrics: [{type: Resource, resource: {name: cpu, current: {averageUtilization: 40, averageValue: 100m}}}]
  conditions: [{type: AbleToScale, status: "True", reason: Ready, lastTransitionTime: "2020-01-01T00:00:00Z"}]
spoil:
  create: [metadata, spec, status.desiredReplicas]
  update: [spec.scaleTargetRef, spec.minReplicas, spec.maxReplicas, status.desiredReplicas]
  status: [status, spec.maxReplicas, metadata.labels]
  try:
    metadata.labels: [{a: b}]
    metadata.finalizers: [[plain]]
    metadata.annotations: [{autoscaling.alpha.kubernetes.io/metrics: "[]", autoscaling.alpha.kubernetes.io/conditions: "[]", a: b}]
    spec.maxReplicas: [1]
    spec.scaleTargetRef: [{kind: ReplicationController, name: a}, {apiVersion: v1, kind: ReplicationController, name: a}, {apiVersion: a/b/c, kind: ReplicationController, name: a}]
    spec.scaleTargetRef.apiVersion: [v1, apps/]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: behaved}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
  behavior:
    scaleUp: {stabilizationWindowSeconds: 3600, selectPolicy: Min, policies: [{type: Pods, value: 1, periodSeconds: 1800}]}
    scaleDown: {selectPolicy: Disabled}
spoil:
  create: [spec.behavior]
  try:
    spec.behavior.scaleUp.policies: [[]]
    spec.behavior.scaleUp.tolerance: [50m, "-1"]
    spec.behavior.scaleDown.stabilizationWindowSeconds: [-1]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: resource}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
  metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}]
status:
  desiredReplicas: 1
  currentMetrics: [{type: Resource, resource: {name: memory, current: {averageValue: 1Mi}}}]
spoil:
  create: [spec.metrics, spec.minReplicas]
  try:
    spec.minReplicas: [0]
    spec.metrics[0].resource.target:
    - {type: Value, value: "0"}
    - {type: Value, averageValue: "1"}
    - {type: AverageValue, averageValue: "-1"}
    - {type: Utilization, averageUtilization: 0}
    - {type: Utilization, averageUtilization: 1, averageValue: "1"}
    - {type: Value, value: "1", averageValue: "1"}
    spec.metrics[0].type: [Pods, Object, External, ContainerResource]
    spec.metrics[0].pods: [{}]
    spec.metrics[0].containerResource: [{}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: container}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
  metrics: [{type: ContainerResource, containerResource: {name: cpu, container: app, target: {type: Utilization, averageUtilization: 50}}}]
status:
  desiredReplicas: 1
  currentMetrics: [{type: ContainerResource, containerResource: {name: cpu, container: app, current: {averageUtilization: 10}}}]
spoil:
  create: [spec.metrics, spec.minReplicas]
  try:
    spec.minReplicas: [0]
    spec.metrics[0].containerResource.target:
    - {type: Value, value: "0"}
    - {type: Value, averageValue: "1"}
    - {type: AverageValue, averageValue: "-1"}
    - {type: Utilization, averageUtilization: 0}
    - {type: Utilization, averageUtilization: 1, averageValue: "1"}
    - {type: Value, value: "1", averageValue: "1"}
    spec.metrics[0].containerResource.name: [memory, storage, pods, ephemeral-storage, hugepages-2Mi, a.example/gpu, kubernetes.io/a, requests.a.example/gpu]
    spec.metrics[0].external: [{}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: pods}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
  metrics: [{type: Pods, pods: {metric: {name: load, selector: {matchLabels: {a: b}}}, target: {type: AverageValue, averageValue: 1k}}}]
status:
  desiredReplicas: 1
  currentMetrics: [{type: Pods, pods: {metric: {name: load, selector: {matchLabels: {a: b}}}, current: {averageValue: "2"}}}]
spoil:
  create: [spec.metrics, spec.minReplicas]
  try:
    spec.minReplicas: [0]
    spec.metrics[0].pods.target:
    - {type: Value, value: "0"}
    - {type: Value, averageValue: "1"}
    - {type: AverageValue, averageValue: "-1"}
    - {type: Utilization, averageUtilization: 0}
    - {type: Utilization, averageUtilization: 1, averageValue: "1"}
    - {type: Value, value: "1", averageValue: "1"}
    spec.metrics[0].object: [{}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: object}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
  metrics: [{type: Object, object: {metric: {name: load}, describedObject: {apiVersion: v1, kind: Service, name: web}, target: {type: Value, value: 1k}}}]
status:
  desiredReplicas: 1
  currentMetrics: [{type: Object, object: {metric: {name: load}, describedObject: {apiVersion: v1, kind: Service, name: web}, current: {value: "2"}}}]
spoil:
  create: [spec.metrics, spec.minReplicas]
  try:
    spec.minReplicas: [0]
    spec.metrics[0].object.target:
    - {type: Value, value: "0"}
    - {type: Value, averageValue: "1"}
    - {type: AverageValue, averageValue: "-1"}
    - {type: Utilization, averageUtilization: 0}
    - {type: Utilization, averageUtilization: 1, averageValue: "1"}
    - {type: Value, value: "1", averageValue: "1"}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: external}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
  metrics: [{type: External, external: {metric: {name: load}, target: {type: AverageValue, averageValue: 1k}}}]
status:
  desiredReplicas: 1
  currentMetrics: [{type: External, external: {metric: {name: load}, current: {averageValue: "2"}}}]
spoil:
  create: [spec.metrics, spec.minReplicas]
  try:
    spec.minReplicas: [0]
    spec.metrics[0].external.target:
    - {type: Value, value: "0"}
    - {type: Value, averageValue: "1"}
    - {type: AverageValue, averageValue: "-1"}
    - {type: Utilization, averageUtilization: 0}
    - {type: Utilization, averageUtilization: 1, averageValue: "1"}
    - {type: Value, value: "1", averageValue: "1"}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: old}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
  targetCPUUtilizationPercentage: 50
status: {currentReplicas: 2, desiredReplicas: 3, currentCPUUtilizationPercentage: 40}
spoil:
  create: [spec]
  update: [spec.targetCPUUtilizationPercentage]
  status: [status]
