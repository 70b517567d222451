apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: inward}
spec:
  podSelector: {matchLabels: {app: a}}
  ingress:
  - ports: [{port: 80, endPort: 90}, {port: dns, protocol: UDP}]
    from:
    - {ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}
    - podSelector: {matchLabels: {app: b}}
      namespaceSelector: {matchExpressions: [{key: a, operator: In, values: [b]}]}
spoil:
  create: [metadata, spec]
  update: [spec.podSelector, spec.policyTypes]
  try:
    metadata.finalizers: [[plain]]
    spec.policyTypes: [[Egress], [Ingress, Egress], [Ingress, Egress, Other], [Other]]
    spec.ingress[0].ports[0].endPort: [79, 80, 65536]
    spec.ingress[0].ports[0].port: ["80", 65536]
    spec.ingress[0].ports[1].endPort: [90, 0]
    spec.ingress[0].ports[1].protocol: [SCTP]
    spec.ingress[0].from[0].podSelector: [{}]
    spec.ingress[0].from[0].ipBlock.cidr: [10.0.0.1/8, 010.0.0.0/8, 10.0.0.0, "::/0", "::ffff:10.0.0.0/104"]
    spec.ingress[0].from[0].ipBlock.except: [[nonsense, 11.0.0.0/16]]
    spec.ingress[0].from[0].ipBlock.except[0]: [10.0.0.0/8, 10.0.0.0/7, 11.0.0.0/16, 10.1.0.1/16, "fd00::/64"]
  differs:
    create spec.ingress[0].from[0].ipBlock.cidr: An IPv4 range in IPv6 spelling can have IPv4 exceptions.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: outward}
spec:
  egress:
  - ports: [{port: 80}]
    to: [{ipBlock: {cidr: "2001:DB8::/32"}}]
spoil:
  create: [spec]
  update: [spec.egress]
