apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: cue-controller
spec:
  selector:
    matchLabels:
      app: cue-controller
  podMetricsEndpoints:
    # Keeps `namespace` the instance's, and not the pod's.
    - {port: http-prom, honorLabels: true}
