apiVersion: cue.contrib.flux.io/v1alpha1
kind: CueInstance
metadata:
  name: billing
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: examples}
  root: ./examples/approval
  expressions: [objects]
  manifests: []
  targetNamespace: default
  prune: true
  # Every plan waits, the first one too. `flux-cue plan billing` shows it, and
  # `flux-cue approve billing` applies it. OnDelete would hold only a plan that deletes.
  approval: {required: Always}
