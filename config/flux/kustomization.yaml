# List this under `components` in a bootstrapped flux-system folder.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ../default
  - notification-controller.yaml
# Admits our kind to Alerts and Receivers. A JSON patch would have to know how many versions they have.
replacements:
  - source: {kind: CustomResourceDefinition, name: cueinstances.cue.contrib.flux.io, fieldPath: spec.names.kind}
    targets:
      - select: {kind: CustomResourceDefinition, name: alerts.notification.toolkit.fluxcd.io}
        fieldPaths:
          - spec.versions.*.schema.openAPIV3Schema.properties.spec.properties.eventSources.items.properties.kind.enum.[=CueInstance]
        options: {create: true}
      - select: {kind: CustomResourceDefinition, name: receivers.notification.toolkit.fluxcd.io}
        fieldPaths:
          - spec.versions.*.schema.openAPIV3Schema.properties.spec.properties.resources.items.properties.kind.enum.[=CueInstance]
        options: {create: true}
  - source: {kind: CustomResourceDefinition, name: cuepolicies.cue.contrib.flux.io, fieldPath: spec.names.kind}
    targets:
      - select: {kind: CustomResourceDefinition, name: alerts.notification.toolkit.fluxcd.io}
        fieldPaths:
          - spec.versions.*.schema.openAPIV3Schema.properties.spec.properties.eventSources.items.properties.kind.enum.[=CuePolicy]
        options: {create: true}
# Flux's roles for users have no aggregation rule, so they get ours by patch.
patches:
  - target: {kind: ClusterRole, name: flux-view.*}
    patch: |
      - {op: add, path: /rules/-, value: {apiGroups: [cue.contrib.flux.io], resources: [cueinstances, cuepolicies], verbs: [get, list, watch]}}
  - target: {kind: ClusterRole, name: flux-edit.*}
    patch: |
      - {op: add, path: /rules/-, value: {apiGroups: [cue.contrib.flux.io], resources: [cueinstances], verbs: [create, update, patch, delete, deletecollection]}}
