apiVersion: apps/v1
kind: Deployment
metadata:
  name: store
spec:
  replicas: ${replicas:=3}
  template:
    spec:
      hostNetwork: false
      nodeSelector:
        topology.kubernetes.io/region: ${region}
