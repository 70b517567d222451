apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: leader, labels: {a: b}}
spec: {holderIdentity: board, leaseDurationSeconds: 15, leaseTransitions: 2}
spoil:
  create: [metadata, spec]
  update: [spec]
  try:
    spec.strategy: [OldestEmulationVersion, Other]
