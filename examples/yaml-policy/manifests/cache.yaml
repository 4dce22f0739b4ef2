apiVersion: v1
kind: ConfigMap
metadata:
  name: cache
  labels:
    team: storage
data:
  maxmemory: 64mb
---
apiVersion: v1
kind: Service
metadata:
  name: cache
  labels:
    team: storage
spec:
  selector:
    app: cache
  ports:
    - port: 6379
