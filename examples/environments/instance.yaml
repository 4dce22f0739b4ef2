apiVersion: cue.contrib.flux.io/v1alpha1
kind: CueInstance
metadata:
  name: shop-staging
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: examples}
  root: ./examples/environments
  path: ./staging
  expressions: [objects]
  manifests: []
  prune: true
---
apiVersion: cue.contrib.flux.io/v1alpha1
kind: CueInstance
metadata:
  name: shop-production
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: examples}
  root: ./examples/environments
  path: ./production
  expressions: [objects]
  manifests: []
  prune: true
  # Each revision reaches production only after staging has it.
  dependsOn:
    - name: shop-staging
