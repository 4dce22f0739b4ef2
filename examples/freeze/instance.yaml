apiVersion: cue.contrib.flux.io/v1alpha1
kind: CueInstance
metadata:
  name: checkout
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: examples}
  root: ./examples/freeze
  expressions: [objects]
  manifests: []
  targetNamespace: default
  prune: true
  # A release begins only in office hours, and never in the two weeks from 20 December. Drift is
  # corrected at any time. `flux-cue approve checkout --ignore-windows` lets an urgent fix through.
  windows:
    - {kind: Allow, schedule: "0 9 * * MON-THU", duration: 7h, timeZone: Europe/Berlin}
    - {kind: Deny, schedule: "0 0 20 DEC *", duration: 336h, timeZone: Europe/Berlin}
