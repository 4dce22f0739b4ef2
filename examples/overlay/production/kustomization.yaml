resources:
  - ../base
patches:
  - path: store.yaml
