# The names are those of the original controller, so that these replace its objects.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cue-controller
---
# What the controller needs for itself, apart from the objects that it applies.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cue-manager-role
rules:
  - apiGroups: [cue.contrib.flux.io]
    resources: [cueinstances, cueinstances/status, cuepolicies, cuepolicies/status]
    verbs: [get, list, watch, patch]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [buckets, externalartifacts, gitrepositories, ocirepositories]
    verbs: [get, list, watch]
  # The fields of a Kustomization are adopted only if it is gone or suspended.
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps, namespaces, secrets]
    verbs: [get, list, watch]
  # Releases are stored in Secrets, and so is their key.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, patch, deletecollection]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, watch, impersonate]
  # kubeConfig.configMapRef signs in with a token, which this cluster itself must not accept.
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cue-manager-rolebinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cue-manager-role}
subjects:
  - {kind: ServiceAccount, name: cue-controller, namespace: flux-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cue-leader-election-role
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cue-leader-election-rolebinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cue-leader-election-role}
subjects:
  - {kind: ServiceAccount, name: cue-controller, namespace: flux-system}
---
# Applies for instances without a ServiceAccount, and watches every kind for drift.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cue-cluster-reconciler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: cue-controller, namespace: flux-system}
