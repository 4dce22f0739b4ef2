apiVersion: cue.contrib.flux.io/v1alpha1
kind: CueInstance
metadata:
  name: notice
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: examples}
  root: ./examples/timoni
  exclude: [values.cue]
  expressions: [timoni.apply]
  manifests: []
  tags:
    - {name: name, value: notice}
    - {name: namespace, value: default}
  tagVars:
    - {name: moduleVersion, value: 1.0.0}
    - {name: kubeVersion, value: 1.34.0}
  values:
    message: Deployed without Timoni
  prune: true
