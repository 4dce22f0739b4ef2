apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: flux-system
resources:
  - podmonitor.yaml
  - rules.yaml
configMapGenerator:
  - name: cue-controller-dashboard
    files: [cue-controller.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
