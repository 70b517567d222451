apiVersion: v1
kind: Pod
metadata: {name: names}
spec:
  containers: [{name: app, image: "app:1"}]
  volumes:
  - {name: a, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
  - {name: b, hostPath: {path: /data, type: Directory}}
spoil:
  create: [spec.volumes]
  try:
    spec.volumes[0].name: [b, a.b]
    spec.volumes[0].emptyDir.sizeLimit: ["-1", "0", "0.0001", "0.5"]
    spec.volumes[0].nfs: [{server: nas, path: /a}, {}]
    spec.volumes[0].hostPath: [{path: /a}, {}]
    spec.volumes[0].image: [{reference: "app:1"}]
    spec.volumes[1].hostPath.path: [a/.., a..b, ..]
    spec.volumes[1].hostPath.type: [DirectoryOrCreate, File, FileOrCreate, Socket, CharDevice, BlockDevice]
    spec.volumes[1]: [{name: b, image: {reference: "app:1"}}, {name: b, image: {}}, {name: b, csi: {}, ephemeral: {}, secret: {}, nfs: {}, gitRepo: {}, projected: {}, azureDisk: {}, storageos: {}, scaleIO: {}, fc: {}, rbd: {}}]
---
apiVersion: v1
kind: Pod
metadata: {name: files}
spec:
  containers: [{name: app, image: "app:1"}]
  volumes:
  - {name: a, secret: {secretName: keys, defaultMode: 511, optional: true, items: [{key: k, path: dir/file, mode: 256}]}}
  - {name: b, configMap: {name: settings, defaultMode: 420, items: [{key: k, path: file}]}}
  - {name: c, downwardAPI: {defaultMode: 420, items: [{path: labels, mode: 511, fieldRef: {apiVersion: v1, fieldPath: metadata.labels}}, {path: cpu, resourceFieldRef: {containerName: app, resource: limits.cpu}}]}}
  - {name: d, persistentVolumeClaim: {claimName: data}}
spoil:
  create: ["spec.volumes[0].secret", "spec.volumes[1].configMap", "spec.volumes[2].downwardAPI", "spec.volumes[3].persistentVolumeClaim"]
  try:
    spec.volumes[0].secret.items[0].path: [..a, a/..b, .., ../a, a/../b, /a, ./a]
    spec.volumes[1].configMap.items: [[{key: a, path: a}, {key: b, path: a/b}, {key: c, path: a/b/c}, {key: d, path: ab}], [{key: a, path: a}, {key: b, path: a/}, {key: c, path: a}], [{key: a, path: a/b}, {key: b, path: a-b}, {key: c, path: a/c}, {key: d, path: a}]]
    spec.volumes[2].downwardAPI.items[0].resourceFieldRef: [{containerName: app, resource: limits.cpu}, {}]
    spec.volumes[2].downwardAPI.items[0].path: [cpu, cpu/a, ..a]
---
apiVersion: v1
kind: Pod
metadata: {name: projected}
spec:
  serviceAccountName: robot
  containers: [{name: app, image: "app:1"}]
  volumes:
  - {name: a, projected: {defaultMode: 511, sources: [{secret: {name: keys, items: [{key: k, path: one}]}}, {configMap: {name: settings, items: [{key: k, path: two}]}}, {downwardAPI: {items: [{path: three, fieldRef: {fieldPath: metadata.name}}]}}, {serviceAccountToken: {audience: app, expirationSeconds: 600, path: four}}]}}
spoil:
  create: ["spec.volumes[0].projected"]
  try:
    spec.volumes[0].projected.sources[1].configMap.items[0].path: [one, one/a, one/, three, four]
    spec.volumes[0].projected.sources[2].downwardAPI.items[0].path: [one, four/a]
    spec.volumes[0].projected.sources[3].serviceAccountToken.path: [one, two/a, ..a]
    spec.volumes[0].projected.sources[3].serviceAccountToken.expirationSeconds: [599, 4294967296, 4294967297]
    spec.volumes[0].projected.sources[0].configMap: [{name: settings}, {}]
    spec.volumes[0].projected.sources[0]: [{clusterTrustBundle: {name: a, path: a}}, {podCertificate: {}}]
---
apiVersion: v1
kind: Pod
metadata: {name: drivers}
spec:
  containers: [{name: app, image: "app:1"}]
  volumes:
  - {name: a, csi: {driver: disks.example.com, fsType: ext4, nodePublishSecretRef: {name: keys}}}
  - {name: b, flexVolume: {driver: example/disk, options: {size: big}}}
  - {name: c, ephemeral: {volumeClaimTemplate: {metadata: {labels: {a: b}, annotations: {a: b}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}
spoil:
  create: ["spec.volumes[0].csi", "spec.volumes[1].flexVolume", "spec.volumes[2].ephemeral"]
  try:
    spec.volumes[0].csi.driver: [Disks.Example, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
    spec.volumes[1].flexVolume.options: [{kubernetes.io/a: b}, {a.K8S.io/a: b}, {k8s.io: b}, {notk8s.io/a: b}]
    spec.volumes[2].ephemeral.volumeClaimTemplate.metadata: [{name: a, namespace: b, generateName: c, uid: d, resourceVersion: "1", generation: 1, finalizers: [a], selfLink: a}, {creationTimestamp: "2020-01-01T00:00:00Z", deletionTimestamp: "2020-01-01T00:00:00Z", deletionGracePeriodSeconds: 0, ownerReferences: [{name: a}], managedFields: [{manager: a}]}, {finalizers: []}, {annotations: {volume.beta.kubernetes.io/storage-class: a}}]
    spec.volumes[2].ephemeral.volumeClaimTemplate.spec.resources.requests.storage: ["0.0001", "0"]
    spec.volumes[2].ephemeral.volumeClaimTemplate.spec.dataSource: [{kind: PersistentVolumeClaim, name: a}, {kind: Other, name: a}]
    spec.volumes[2].ephemeral.volumeClaimTemplate.spec.dataSourceRef: [{kind: PersistentVolumeClaim, name: a, namespace: b}, {kind: PersistentVolumeClaim, name: a, namespace: B}]
---
apiVersion: v1
kind: Pod
metadata: {name: network}
spec:
  containers: [{name: app, image: "app:1"}]
  volumes:
  - {name: a, nfs: {server: nas, path: /share}}
  - {name: b, iscsi: {targetPortal: "nas:3260", iqn: "iqn.2001-04.com.example:disk", lun: 255, initiatorName: "iqn.2001-04.com.example:board", chapAuthSession: true, secretRef: {name: keys}}}
  - {name: c, fc: {targetWWNs: [a], lun: 255}}
  - {name: d, glusterfs: {endpoints: gluster, path: share}}
  - {name: e, rbd: {monitors: [ceph], image: disk}}
  - {name: f, cephfs: {monitors: [ceph]}}
  - {name: g, quobyte: {registry: "host:7861", volume: disk, tenant: team}}
  - {name: h, gitRepo: {repository: repo, directory: dir}}
spoil:
  create: ["spec.volumes[0].nfs", "spec.volumes[1].iscsi", "spec.volumes[2].fc", "spec.volumes[3].glusterfs", "spec.volumes[4].rbd", "spec.volumes[5].cephfs", "spec.volumes[6].quobyte", "spec.volumes[7].gitRepo"]
  try:
    spec.volumes[1].iscsi.iqn: [iqn, "iqn.2001-04.a:b c", "iqn.2001-04.a", "iqnx iqn.2001-04.a:b", "iqn.2001-04.a_b:c", "iqn.2001-04.a:b^", eui.0123456789ABCDEF, eui.0123, euix0123456789abcdeg, naa.0123456789ABCDEF, naa.0123456789ABCDEF0123456789ABCDEF]
    spec.volumes[1].iscsi.initiatorName: [iqn, eui, naa]
    spec.volumes[1].iscsi.targetPortal: [aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
    spec.volumes[2].fc.wwids: [[a]]
    spec.volumes[2].fc: [{wwids: [a], lun: -1}]
    spec.volumes[6].quobyte.registry: ["a:1,b:2", "a:1,b,c", "a:b:c", ":"]
    spec.volumes[6].quobyte.tenant: [aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
    spec.volumes[7].gitRepo.directory: [., ..a]
---
apiVersion: v1
kind: Pod
metadata: {name: clouds}
spec:
  containers: [{name: app, image: "app:1"}]
  volumes:
  - {name: a, gcePersistentDisk: {pdName: disk, partition: 255}}
  - {name: b, awsElasticBlockStore: {volumeID: disk, partition: 255}}
  - {name: c, cinder: {volumeID: disk, secretRef: {name: keys}}}
  - {name: d, azureFile: {secretName: keys, shareName: share}}
  - {name: e, azureDisk: {diskName: disk, diskURI: "https://blobs/disk", cachingMode: None, kind: Dedicated}}
  - {name: f, vsphereVolume: {volumePath: disk}}
  - {name: g, photonPersistentDisk: {pdID: disk}}
  - {name: h, portworxVolume: {volumeID: disk}}
  - {name: i, scaleIO: {gateway: host, system: one, volumeName: disk}}
  - {name: j, storageos: {volumeName: disk, volumeNamespace: team, secretRef: {name: keys}}}
  - {name: k, flocker: {datasetName: disk}}
spoil:
  create: ["spec.volumes[0].gcePersistentDisk", "spec.volumes[1].awsElasticBlockStore", "spec.volumes[2].cinder", "spec.volumes[3].azureFile", "spec.volumes[4].azureDisk", "spec.volumes[5].vsphereVolume", "spec.volumes[6].photonPersistentDisk", "spec.volumes[7].portworxVolume", "spec.volumes[8].scaleIO", "spec.volumes[9].storageos", "spec.volumes[10].flocker"]
  try:
    spec.volumes[4].azureDisk.kind: [Managed, Shared]
    spec.volumes[4].azureDisk: [{diskName: a, diskURI: /subscriptions/a, kind: Managed}, {diskName: a, diskURI: /subscriptions/a}]
    spec.volumes[10].flocker.datasetUUID: [a]
    spec.volumes[10].flocker: [{datasetUUID: a}]
