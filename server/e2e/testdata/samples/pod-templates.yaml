apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      hostNetwork: true
      serviceAccount: older
      resources: {limits: {cpu: "2"}}
      containers: [{name: app, image: app, ports: [{containerPort: 80}], resources: {limits: {cpu: "1"}}}]
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [app]}]
spoil:
  create: [spec.template.metadata.annotations, spec.template.spec]
  try:
    spec.template.spec.containers[0].image: [" app"]
    spec.template.spec.containers[0].restartPolicy: [Always]
    spec.template.spec.containers[0].ports[0].hostPort: [80, 81]
    spec.template.spec.topologySpreadConstraints[0].labelSelector: [{matchLabels: {app: a}}, {matchExpressions: [{key: app, operator: Exists}]},
      {matchLabels: {app: a}, matchExpressions: [{key: app, operator: Exists}]}]
    spec.template.spec.terminationGracePeriodSeconds: [-1]
    spec.template.spec.ephemeralContainers: [[{name: debug, image: " app"}]]
    spec.template.spec.volumes: [[{name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}]]
    spec.template.spec.priorityClassName: [other, Bad name]
    spec.template.spec.preemptionPolicy: [Never, "", other]
    spec.template.spec.runtimeClassName: [other, "", Bad name]
    spec.template.spec.overhead: [{cpu: "0.0001"}, {cpu: "-1"}]
    spec.template.spec.hostnameOverride: [a]
    spec.template.spec.schedulingGates: [[{name: a}]]
    spec.template.metadata.annotations:
    - {container.apparmor.security.beta.kubernetes.io/app: unconfined}
    - {container.apparmor.security.beta.kubernetes.io/app: other}
    - {seccomp.security.alpha.kubernetes.io/pod: unconfined}
    - {kubernetes.io/config.mirror: a}
    - {pod.beta.kubernetes.io/init-containers: a}
