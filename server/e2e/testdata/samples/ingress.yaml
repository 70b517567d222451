apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: site}
spec:
  ingressClassName: edge
  tls: [{hosts: [a.example], secretName: cert}]
  rules:
  - host: a.example
    http:
      paths:
      - {path: /a, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
      - {path: /b, pathType: ImplementationSpecific, backend: {service: {name: web, port: {name: http}}}}
status:
  loadBalancer:
    ingress:
    - {ip: 192.0.2.2, ports: [{port: 80, protocol: TCP, error: Busy}]}
    - {hostname: a.example}
spoil:
  create: [metadata, spec]
  update: [metadata.annotations, spec.tls, spec.ingressClassName, "status.loadBalancer.ingress[1]"]
  status: [status, spec.ingressClassName, metadata.labels]
  try:
    metadata.labels: [{a: b}]
    metadata.finalizers: [[plain]]
    metadata.annotations: [{kubernetes.io/ingress.class: edge}, {kubernetes.io/ingress.class: other}]
    spec.tls[0].hosts[0]: ["*.example", "a.*.example", "*", 192.0.2.1]
    spec.rules[0].host: ["*.example", "a.*.example", "*", 192.0.2.1, 192.0.02.1, "::1", "a.example:80"]
    spec.rules[0].http.paths[0].path: [/, /a//b, /a/./b, /a%2fb, /a%2Fb, /a/.., /a/., "/a*"]
    spec.rules[0].http.paths[0].pathType: [Exact]
    spec.rules[0].http.paths[0].backend.resource: [{kind: Bucket, name: b}]
    spec.rules[0].http.paths[0].backend.service.name: [1st, a.b]
    spec.rules[0].http.paths[0].backend.service.port.name: [http]
    spec.rules[0].http.paths[1].path: [/a//b, "/["]
    status.loadBalancer.ingress[0].ip: [127.0.0.1, 192.0.02.1]
    status.loadBalancer.ingress[1].hostname: [192.0.2.1]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: bucket, annotations: {kubernetes.io/ingress.class: edge}}
spec:
  defaultBackend: {resource: {apiGroup: a.example, kind: Bucket, name: b}}
spoil:
  create: [spec]
  update: [spec]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: namespaced}
spec:
  controller: a.example/edge
  parameters: {apiGroup: a.example, kind: Settings, name: s, scope: Namespace, namespace: a}
spoil:
  create: [metadata, spec]
  update: [spec]
  try:
    metadata.finalizers: [[plain]]
    spec.controller: [a.example/other, a/b/c, a.example/]
    spec.parameters.scope: [Cluster]
    spec.parameters.namespace: [a.b]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: global}
spec:
  controller: a.example/edge
  parameters: {kind: Settings, name: s}
