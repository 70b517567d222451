apiVersion: v1
kind: Service
metadata: {name: plain}
spec:
  clusterIP: 10.43.0.10
  selector: {app: a}
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 86400}}
  externalIPs: [192.0.2.1]
  publishNotReadyAddresses: true
  trafficDistribution: PreferClose
  ports:
  - {name: http, port: 80, targetPort: web, appProtocol: kubernetes.io/h2c}
  - {name: dns, port: 53, protocol: UDP, targetPort: 5353}
spoil:
  create: [metadata, spec]
  update: [spec]
  try:
    metadata.name: [1st, a.b]
    metadata.finalizers: [[plain]]
    metadata.annotations:
    - {service.kubernetes.io/topology-aware-hints: auto}
    - {service.kubernetes.io/topology-aware-hints: auto, service.kubernetes.io/topology-mode: auto}
    - {service.kubernetes.io/topology-aware-hints: auto, service.kubernetes.io/topology-mode: other}
    - {service.beta.kubernetes.io/load-balancer-source-ranges: ""}
    spec.type: [NodePort, LoadBalancer, ExternalName, Other]
    spec.clusterIP: [None, nonsense, "fd00::1"]
    spec.clusterIPs: [[None], [""], [10.43.0.11], [None, None]]
    spec.ipFamilies: [[IPv4], [IPv6], [IPv4, IPv6], [IPv4, IPv4], [IPv4, IPv6, IPv4], [Other]]
    spec.ipFamilyPolicy: [SingleStack, PreferDualStack, RequireDualStack, Other]
    spec.externalIPs[0]: [0.0.0.0, 127.0.0.1, 169.254.0.1, 224.0.0.1, 192.0.02.1, "2001:DB8::1", "::ffff:192.0.2.1"]
    spec.externalName: [a.example, "Bad value!"]
    spec.externalTrafficPolicy: [Local, Other]
    spec.internalTrafficPolicy: [Local, Other, ""]
    spec.trafficDistribution: [PreferSameZone, PreferSameNode]
    spec.sessionAffinity: [None]
    spec.healthCheckNodePort: [30011]
    spec.loadBalancerIP: [192.0.2.1, 192.0.02.1, nonsense]
    spec.loadBalancerClass: [a.example/b, "Bad value!"]
    spec.loadBalancerSourceRanges: [[10.0.0.0/8], [nonsense]]
    spec.allocateLoadBalancerNodePorts: [true, false]
    spec.ports[0].nodePort: [30011, -1]
    spec.ports[0].targetPort: ["80", a-name-that-is-too-long, 65536]
    spec.ports[1].name: [http]
    spec.ports[1].protocol: [SCTP, udp]
    spec.ports[1].port: [80]
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec: {clusterIP: None, selector: {app: a}}
spoil:
  create: [spec]
  update: [spec]
  try:
    spec.type: [NodePort, LoadBalancer, ExternalName]
    spec.clusterIP: [10.43.0.12]
    spec.clusterIPs: [[None, 10.43.0.12], [10.43.0.12]]
    spec.ipFamilies: [[IPv4], [IPv6], [IPv4, IPv6], [IPv6, IPv4]]
    spec.ipFamilyPolicy: [SingleStack, PreferDualStack, RequireDualStack]
    spec.externalIPs: [[192.0.2.1]]
    spec.externalTrafficPolicy: [Local]
    spec.loadBalancerIP: [192.0.2.1]
    spec.sessionAffinity: [ClientIP]
    spec.ports: [[{port: 80, targetPort: 81}]]
---
apiVersion: v1
kind: Service
metadata: {name: manual}
spec: {clusterIP: None}
spoil:
  create: [spec]
  update: [spec]
  try:
    spec.selector: [{app: a}]
    spec.ipFamilies: [[IPv4], [IPv6], [IPv4, IPv6], [IPv6, IPv4]]
    spec.ipFamilyPolicy: [SingleStack, PreferDualStack, RequireDualStack]
---
apiVersion: v1
kind: Service
metadata: {name: alias}
spec: {type: ExternalName, externalName: a.example}
spoil:
  create: [spec]
  update: [spec]
  try:
    spec.externalName: [a.example., ., A.example, 192.0.2.1]
    spec.clusterIP: [None, 10.43.0.13, nonsense]
    spec.clusterIPs: [[10.43.0.13]]
    spec.ipFamilies: [[IPv4], [Other]]
    spec.ipFamilyPolicy: [SingleStack]
    spec.externalIPs: [[192.0.2.1]]
    spec.externalTrafficPolicy: [Local]
    spec.internalTrafficPolicy: [Local, Other]
    spec.sessionAffinity: [ClientIP]
    spec.ports: [[{port: 80, nodePort: 30012}], [{port: 80, nodePort: -1}]]
---
apiVersion: v1
kind: Service
metadata: {name: balanced}
spec:
  type: LoadBalancer
  clusterIP: 10.43.0.14
  externalTrafficPolicy: Local
  healthCheckNodePort: 30014
  loadBalancerClass: a.example/b
  loadBalancerSourceRanges: [10.0.0.0/8]
  ports: [{port: 80, nodePort: 30016}]
status:
  conditions: [{type: Ready, status: "True", reason: Up, message: up, lastTransitionTime: "2020-01-01T00:00:00Z"}]
  loadBalancer:
    ingress:
    - {ip: 192.0.2.2, ports: [{port: 80, protocol: TCP, error: Busy}]}
    - {hostname: a.example}
spoil:
  create: [spec]
  update: [spec, "status.loadBalancer.ingress[1]"]
  status: [status, spec.type]
  try:
    spec.type: [ClusterIP, NodePort]
    spec.externalTrafficPolicy: [Cluster]
    spec.allocateLoadBalancerNodePorts: [false]
    spec.loadBalancerSourceRanges[0]: [" 10.0.0.0/8 ", 10.0.0.1/8, 010.0.0.0/8, 10.0.0.1, "2001:DB8::/32"]
    status.loadBalancer.ingress[0].ip: [127.0.0.1, 192.0.02.1]
    status.loadBalancer.ingress[0].ipMode: [Proxy]
    status.loadBalancer.ingress[1].ipMode: [VIP, Other]
    status.loadBalancer.ingress[1].hostname: [192.0.2.1]
  differs:
    create spec.ports[0].nodePort: A dry run refuses a port outside the range, as the real write would.
    update spec.ports[0].nodePort: A dry run refuses a port outside the range, as the real write would.
    update spec.ports: A repeated node port is a 422, not a 500.
