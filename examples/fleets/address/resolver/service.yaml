apiVersion: v1
kind: Service
metadata:
  name: resolver
spec:
  selector: {app: resolver}
  ports:
    - {port: 53, protocol: UDP}
