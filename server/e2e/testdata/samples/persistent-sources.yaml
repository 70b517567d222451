apiVersion: v1
kind: PersistentVolume
metadata: {name: host}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  hostPath: {path: /data}
spoil:
  create: [spec.hostPath]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /data}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]}}
spoil:
  create: [spec.local]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: nfs}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  nfs: {server: nas, path: /share}
spoil:
  create: [spec.nfs]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: csi}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  csi: {driver: disks.example.com, volumeHandle: disk, nodeStageSecretRef: {name: keys, namespace: team}, controllerPublishSecretRef: {name: keys, namespace: team}}
spoil:
  create: [spec.csi]
  try:
    spec.csi.nodePublishSecretRef: [{}, {name: a.b, namespace: a.b}, {name: A, namespace: a}]
    spec.csi.controllerExpandSecretRef: [{}, {name: a.b, namespace: a.b}, {name: A, namespace: a}]
    spec.csi.nodeExpandSecretRef: [{}, {name: a.b, namespace: a.b}, {name: A, namespace: a}]
    spec.csi.controllerPublishSecretRef: [{}, {name: a.b, namespace: a.b}, {name: A, namespace: a}]
    spec.csi.nodeStageSecretRef: [{}, {name: a.b, namespace: a.b}, {name: A, namespace: a}]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: iscsi}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  iscsi: {targetPortal: "nas:3260", iqn: "iqn.2001-04.com.example:disk", lun: 255, initiatorName: "iqn.2001-04.com.example:board", chapAuthDiscovery: true, secretRef: {name: keys, namespace: team}}
spoil:
  create: [spec.iscsi]
  try:
    spec.iscsi.iqn: [iqn, eui, naa]
    spec.iscsi.targetPortal: [aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: gluster}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  glusterfs: {endpoints: gluster, path: share, endpointsNamespace: team}
spoil:
  create: [spec.glusterfs]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: rbd}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  rbd: {monitors: [ceph], image: disk, secretRef: {name: keys, namespace: team}}
spoil:
  create: [spec.rbd]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: ceph}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  cephfs: {monitors: [ceph]}
spoil:
  create: [spec.cephfs]
  try:
    spec.cephfs.secretRef: [{}]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: cinder}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  cinder: {volumeID: disk, secretRef: {name: keys, namespace: team}}
spoil:
  create: [spec.cinder]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: flex}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  flexVolume: {driver: example/disk}
spoil:
  create: [spec.flexVolume]
  try:
    spec.flexVolume.options: [{kubernetes.io/a: b}]
    spec.flexVolume.secretRef: [{}]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: azure-file}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  azureFile: {secretName: keys, shareName: share, secretNamespace: team}
spoil:
  create: [spec.azureFile]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: scaleio}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  scaleIO: {gateway: host, system: one, volumeName: disk}
spoil:
  create: [spec.scaleIO]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: storageos}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  storageos: {volumeName: disk, volumeNamespace: team, secretRef: {name: keys, namespace: team}}
spoil:
  create: [spec.storageos]
