apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - cue.contrib.flux.io_cueinstances.yaml
  - cue.contrib.flux.io_cuepolicies.yaml
