apiVersion: v1
kind: Pod
metadata: {name: pod}
spec:
  containers: [{name: app, image: "app:1"}]
  securityContext:
    runAsUser: 1
    runAsGroup: 2
    runAsNonRoot: true
    fsGroup: 3
    fsGroupChangePolicy: Always
    supplementalGroups: [4]
    supplementalGroupsPolicy: Strict
    seLinuxOptions: {level: s0}
    seLinuxChangePolicy: Recursive
    seccompProfile: {type: Localhost, localhostProfile: a}
    appArmorProfile: {type: Localhost, localhostProfile: a}
    sysctls: [{name: net.core.somaxconn, value: "1"}]
  shareProcessNamespace: true
spoil:
  create: [spec.securityContext, spec.os, spec.hostPID, spec.hostNetwork, metadata.annotations]
  try:
    spec.os: [{name: linux}, {name: windows}, {name: other}, {}]
    spec.hostPID: [true]
    spec.hostNetwork: [true]
    spec.securityContext.runAsUser: [2147483648]
    spec.securityContext.seLinuxChangePolicy: [MountOption]
    spec.securityContext.seccompProfile.type: [RuntimeDefault]
    spec.securityContext.appArmorProfile.type: [Unconfined]
    spec.securityContext.appArmorProfile.localhostProfile: [" a"]
    metadata.annotations:
    - {container.apparmor.security.beta.kubernetes.io/app: runtime/default}
    - {container.apparmor.security.beta.kubernetes.io/app: docker/default}
    - {container.apparmor.security.beta.kubernetes.io/app: unconfined}
    - {container.apparmor.security.beta.kubernetes.io/app: localhost/a}
    - {container.apparmor.security.beta.kubernetes.io/app: localhost/b}
    - {container.apparmor.security.beta.kubernetes.io/app: localhost/}
    - {container.apparmor.security.beta.kubernetes.io/app: localhost/../a}
    - {container.apparmor.security.beta.kubernetes.io/app: "localhost/a "}
    - {container.apparmor.security.beta.kubernetes.io/app: other}
    - {container.apparmor.security.beta.kubernetes.io/app: ""}
    - {seccomp.security.alpha.kubernetes.io/pod: runtime/default}
    - {seccomp.security.alpha.kubernetes.io/pod: docker/default}
    - {seccomp.security.alpha.kubernetes.io/pod: unconfined}
    - {seccomp.security.alpha.kubernetes.io/pod: localhost/a}
    - {seccomp.security.alpha.kubernetes.io/pod: localhost/b}
    - {seccomp.security.alpha.kubernetes.io/pod: localhost/}
    - {seccomp.security.alpha.kubernetes.io/pod: localhost/../a}
    - {seccomp.security.alpha.kubernetes.io/pod: "localhost/a "}
    - {seccomp.security.alpha.kubernetes.io/pod: other}
    - {seccomp.security.alpha.kubernetes.io/pod: ""}
    - {container.seccomp.security.alpha.kubernetes.io/app: unconfined}
---
apiVersion: v1
kind: Pod
metadata: {name: container}
spec:
  containers:
  - name: app
    image: "app:1"
    securityContext:
      runAsUser: 1
      runAsGroup: 2
      privileged: false
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {add: [NET_ADMIN], drop: [ALL]}
      procMount: Default
      seLinuxOptions: {level: s0}
      seccompProfile: {type: RuntimeDefault}
      appArmorProfile: {type: Unconfined}
spoil:
  create: ["spec.containers[0].securityContext", spec.os, metadata.annotations]
  try:
    spec.os: [{name: windows}]
    spec.containers[0].securityContext.procMount: [Unmasked]
    spec.containers[0].securityContext.capabilities.add: [[CAP_SYS_ADMIN], [SYS_ADMIN]]
    metadata.annotations:
    - {container.apparmor.security.beta.kubernetes.io/app: runtime/default}
    - {container.apparmor.security.beta.kubernetes.io/app: docker/default}
    - {container.apparmor.security.beta.kubernetes.io/app: unconfined}
    - {container.apparmor.security.beta.kubernetes.io/app: localhost/a}
    - {container.apparmor.security.beta.kubernetes.io/app: localhost/b}
    - {container.apparmor.security.beta.kubernetes.io/app: localhost/}
    - {container.apparmor.security.beta.kubernetes.io/app: localhost/../a}
    - {container.apparmor.security.beta.kubernetes.io/app: "localhost/a "}
    - {container.apparmor.security.beta.kubernetes.io/app: other}
    - {container.apparmor.security.beta.kubernetes.io/app: ""}
    - {container.seccomp.security.alpha.kubernetes.io/app: runtime/default}
    - {container.seccomp.security.alpha.kubernetes.io/app: docker/default}
    - {container.seccomp.security.alpha.kubernetes.io/app: unconfined}
    - {container.seccomp.security.alpha.kubernetes.io/app: localhost/a}
    - {container.seccomp.security.alpha.kubernetes.io/app: localhost/b}
    - {container.seccomp.security.alpha.kubernetes.io/app: localhost/}
    - {container.seccomp.security.alpha.kubernetes.io/app: localhost/../a}
    - {container.seccomp.security.alpha.kubernetes.io/app: "localhost/a "}
    - {container.seccomp.security.alpha.kubernetes.io/app: other}
    - {container.seccomp.security.alpha.kubernetes.io/app: ""}
---
apiVersion: v1
kind: Pod
metadata: {name: host}
spec:
  containers: [{name: app, image: "app:1"}]
  hostNetwork: true
  hostIPC: true
  hostPID: true
spoil:
  create: [spec.securityContext, spec.hostUsers, spec.os]
  try:
    spec.hostUsers: [true, false]
    spec.os: [{name: windows}]
    spec.securityContext.sysctls:
    - [{name: net/a}, {name: net}, {name: network.a}, {name: net/a.b}, {name: net.*}]
    - [{name: kernel.sem}, {name: kernel.semx}, {name: kernel/shmmax}, {name: kernel.shm_rmid_forced}, {name: kernel.shm_next_id}, {name: kernel.shm}]
    - [{name: kernel.msg}, {name: kernel.msgmnb}, {name: fs.mqueue.a}, {name: fs.mqueue}, {name: fs/mqueue.a}, {name: fs/mqueue/a}]
---
apiVersion: v1
kind: Pod
metadata: {name: user-namespace}
spec:
  hostUsers: false
  volumes: [{name: disk, persistentVolumeClaim: {claimName: disk}}]
  containers:
  - name: app
    image: "app:1"
    securityContext: {procMount: Unmasked, privileged: true}
    volumeMounts: [{name: disk, mountPath: /a, mountPropagation: Bidirectional}]
spoil:
  create: [spec.hostUsers, spec.os, spec.initContainers]
  try:
    spec.os: [{name: windows}]
    spec.initContainers: [[{name: setup, image: app, volumeDevices: [{name: disk, devicePath: /dev/a}]}]]
---
apiVersion: v1
kind: Pod
metadata: {name: windows}
spec:
  os: {name: windows}
  hostNetwork: true
  securityContext: {windowsOptions: {hostProcess: true, runAsUserName: user, gmsaCredentialSpecName: account, gmsaCredentialSpec: text}}
  containers:
  - name: app
    image: "app:1"
    securityContext: {windowsOptions: {hostProcess: true}}
  - {name: second, image: "app:1"}
spoil:
  create: [spec.os, spec.hostNetwork, spec.securityContext, "spec.containers[0].securityContext", metadata.annotations]
  try:
    spec.os.name: [linux]
    spec.securityContext.supplementalGroups: [[]]
    spec.containers[0].securityContext.windowsOptions.runAsUserName: ['NT AUTHORITY\SYSTEM', 'a\b\c', '\a', 'a\', '.a\b', 'a:b\c', ". .", a@b, "a\tb",
      'A-Long.Domain.example\a', 'a long domain name\a']
    metadata.annotations:
    - {container.apparmor.security.beta.kubernetes.io/app: unconfined}
---
apiVersion: v1
kind: Pod
metadata: {name: annotated}
spec:
  containers: [{name: app, image: "app:1"}]
spoil:
  create: [metadata.annotations]
  update: [metadata.annotations]
  status: [metadata.annotations]
  try:
    metadata.annotations:
    - {container.apparmor.security.beta.kubernetes.io/app: runtime/default}
    - {container.apparmor.security.beta.kubernetes.io/app: docker/default}
    - {container.apparmor.security.beta.kubernetes.io/app: unconfined}
    - {container.apparmor.security.beta.kubernetes.io/app: localhost/a}
    - {container.apparmor.security.beta.kubernetes.io/app: localhost/b}
    - {container.apparmor.security.beta.kubernetes.io/app: localhost/}
    - {container.apparmor.security.beta.kubernetes.io/app: localhost/../a}
    - {container.apparmor.security.beta.kubernetes.io/app: "localhost/a "}
    - {container.apparmor.security.beta.kubernetes.io/app: other}
    - {container.apparmor.security.beta.kubernetes.io/app: ""}
    - {container.apparmor.security.beta.kubernetes.io/app2: unconfined}
    - {seccomp.security.alpha.kubernetes.io/pod: unconfined}
    - {seccomp.security.alpha.kubernetes.io/pod: other}
    - {container.seccomp.security.alpha.kubernetes.io/app2: unconfined}
    - {container.seccomp.security.alpha.kubernetes.io/app2: other}
    - {kubernetes.io/config.mirror: a}
    - {controller.kubernetes.io/pod-deletion-cost: "0"}
    - {controller.kubernetes.io/pod-deletion-cost: "-5"}
    - {controller.kubernetes.io/pod-deletion-cost: "+5"}
    - {controller.kubernetes.io/pod-deletion-cost: "05"}
    - {controller.kubernetes.io/pod-deletion-cost: "-05"}
    - {controller.kubernetes.io/pod-deletion-cost: ""}
    - {controller.kubernetes.io/pod-deletion-cost: "2147483648"}
    - {scheduler.alpha.kubernetes.io/tolerations: ""}
    - {scheduler.alpha.kubernetes.io/tolerations: other}
    - {scheduler.alpha.kubernetes.io/tolerations: '[{}]'}
    - {scheduler.alpha.kubernetes.io/tolerations: '[{"key":"a"}]'}
    - {scheduler.alpha.kubernetes.io/critical-pod: ""}
    - {security.alpha.kubernetes.io/sysctls: a}
    - {security.alpha.kubernetes.io/unsafe-sysctls: a}
    - {pod.beta.kubernetes.io/init-containers: a}
    - {pod.alpha.kubernetes.io/init-container-statuses: a}
---
apiVersion: v1
kind: Pod
metadata: {name: mirror, annotations: {kubernetes.io/config.mirror: a, container.apparmor.security.beta.kubernetes.io/app: unconfined}}
spec:
  containers: [{name: app, image: "app:1"}]
  nodeName: board
spoil:
  update: [metadata.annotations]
  status: [metadata.annotations]
