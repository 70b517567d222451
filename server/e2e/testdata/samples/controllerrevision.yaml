apiVersion: apps/v1
kind: ControllerRevision
metadata: {name: owned, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: a, uid: "1", controller: true}]}
revision: 2
data: {a: 1, b: [c]}
spoil:
  create: [revision, data, metadata.name, metadata.finalizers]
  update: [revision, data]
  try:
    data: [text, 1, [1]]
    metadata.name: [a.b]
    metadata.finalizers: [[plain]]
---
apiVersion: apps/v1
kind: ControllerRevision
metadata: {name: bare}
data: {}
---
apiVersion: apps/v1
kind: ControllerRevision
metadata: {name: core, ownerReferences: [{apiVersion: v1, kind: Pod, name: a, uid: "1", controller: true}]}
data: {}
