apiVersion: v1
kind: ServiceAccount
metadata: {name: robot}
secrets: [{name: keys, namespace: team, kind: Secret}]
imagePullSecrets: [{name: pull}]
automountServiceAccountToken: false
spoil:
  create: [metadata, secrets, imagePullSecrets, automountServiceAccountToken]
  update: [metadata.annotations, "secrets[0].kind"]
  try:
    metadata.finalizers: [[plain]]
    metadata.annotations: [{kubernetes.io/enforce-mountable-secrets: "true"}, {kubernetes.io/enforce-mountable-secrets: ""}]
