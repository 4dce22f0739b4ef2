apiVersion: cue.contrib.flux.io/v1alpha1
kind: CueInstance
metadata:
  name: search
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: examples}
  root: ./examples/rollback
  expressions: [objects]
  manifests: []
  targetNamespace: default
  prune: true
  # A release that is refused, or is not healthy in time, gives way to the last healthy one.
  # Without `wait`, only a refusal would count. `flux-cue history search` lists the releases.
  wait: true
  timeout: 5m
  rollback: {onFailure: true}
