# For tenants who do not trust each other. List this under `components`, after the controller.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: cue-controller}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --no-cross-namespace-refs}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --default-service-account=default}
