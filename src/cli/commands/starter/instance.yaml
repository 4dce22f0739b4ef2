apiVersion: cue.contrib.flux.io/v1alpha1
kind: CueInstance
metadata:
  name: app
  namespace: default
spec:
  interval: 10m
  # The repository that holds this directory, and the directory's path in it.
  sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
  root: ./
  expressions: [objects]
  # Without this, YAML files beside the CUE, such as this one, would be applied too.
  manifests: []
  values:
    replicas: 2
  validate: {schema: "#Policy", type: all, mode: Fail}
  targetNamespace: default
  prune: true
