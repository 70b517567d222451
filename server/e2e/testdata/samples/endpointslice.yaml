apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: four}
addressType: IPv4
endpoints:
- addresses: [10.0.0.1]
  conditions: {ready: true, serving: true, terminating: false}
  hostname: a
  nodeName: board
  zone: attic
  targetRef: {kind: Pod, name: a}
  hints: {forZones: [{name: attic}], forNodes: [{name: board}]}
ports:
- {name: http, port: 80, appProtocol: http}
- {name: dns, port: 53, protocol: UDP}
spoil:
  create: [metadata, addressType, endpoints, ports]
  update: [addressType, metadata.labels, metadata.annotations, "endpoints[0].deprecatedTopology", "endpoints[0].zone", "ports[0].port"]
  try:
    metadata.finalizers: [[plain]]
    metadata.labels: [{a: b}]
    metadata.annotations: [{a: b}]
    addressType: [IPv6, FQDN, IP]
    endpoints[0].addresses[0]: [0.0.0.0, 127.0.0.1, 169.254.0.1, 224.0.0.1, 10.0.00.1, "fd00::1", "::1", "::ffff:10.0.0.1"]
    endpoints[0].deprecatedTopology: [{a: b}, {kubernetes.io/hostname: other}, {"Bad key!": b}]
    ports[1].name: [http]
    ports[1].protocol: [SCTP]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: six}
addressType: IPv6
endpoints: [{addresses: ["fd00::1", "fd00::2"]}, {addresses: ["fd00::3", "fd00::4"]}]
ports: [{}, {name: a}, {name: b, port: 1}, {name: c, port: 2}]
spoil:
  create: ["endpoints[0].addresses[0]", "ports[1].name"]
  try:
    endpoints[0].addresses[0]: ["::", "::1", "fe80::1", "FD00::1", "fd00:0::1", 10.0.0.1, 127.0.0.1, 10.0.00.1, "::ffff:10.0.0.1"]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: named}
addressType: FQDN
endpoints: [{addresses: [a.example]}]
spoil:
  create: [endpoints]
  update: ["endpoints[0].addresses[0]"]
  try:
    endpoints[0].addresses[0]: [b.example., 10.0.00.1]
