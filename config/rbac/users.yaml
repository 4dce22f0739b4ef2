apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cue-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [cue.contrib.flux.io]
    resources: [cueinstances, cuepolicies]
    verbs: [get, list, watch]
---
# No status: whoever can write an inventory can claim another tenant's objects.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cue-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [cue.contrib.flux.io]
    resources: [cueinstances]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
