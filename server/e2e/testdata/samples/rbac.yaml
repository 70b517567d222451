apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "site:reader"}
rules:
- {verbs: [get], apiGroups: [apps], resources: [deployments], resourceNames: [web]}
spoil:
  create: [metadata, rules]
  update: [rules]
  try:
    metadata.name: ["A b:c", "a/b", "a%b", ".", ".."]
    metadata.finalizers: [[plain]]
    rules[0].nonResourceURLs: [[/healthz]]
    rules: [[{verbs: [get], nonResourceURLs: [/healthz]}]]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "site:watcher"}
rules:
- {verbs: [get], apiGroups: [""], resources: [pods/log]}
- {verbs: [get], nonResourceURLs: [/metrics]}
aggregationRule:
  clusterRoleSelectors:
  - matchLabels: {part: watcher}
    matchExpressions: [{key: tier, operator: In, values: [edge]}]
spoil:
  create: [metadata, rules, aggregationRule]
  update: [rules, aggregationRule]
  try:
    metadata.finalizers: [[plain]]
    rules[1].apiGroups: [[""]]
    rules[1].resources: [[pods]]
    rules[1].resourceNames: [[web]]
    rules[1].nonResourceURLs[0]: ["*", "/a/*/b", relative]
    aggregationRule.clusterRoleSelectors[0].matchExpressions[0].operator: [Exists]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "site:readers"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "site:reader"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:node:a"}
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: boards}
- {kind: ServiceAccount, name: agent, namespace: default}
spoil:
  create: [metadata, roleRef, subjects]
  update: [roleRef, "subjects[0]"]
  try:
    metadata.finalizers: [[plain]]
    roleRef.kind: [ClusterRole]
    roleRef.name: ["a/b", "..", "A b"]
    subjects[0].namespace: [default]
    subjects[2].apiGroup: [rbac.authorization.k8s.io]
    subjects[2].name: [a.b, "a:b"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "site:watchers"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "site:watcher"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: boards}
- {kind: ServiceAccount, name: agent, namespace: default}
spoil:
  create: [metadata, roleRef, subjects]
  update: [roleRef, "subjects[1]"]
  try:
    metadata.finalizers: [[plain]]
    roleRef.kind: [Role]
