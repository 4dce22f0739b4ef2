# What the API server demands of built-in types, and their bundled schemas do not say or say wrongly.
# Each entry is merged into the JSON Schema of its type. A test has a real server refuse each.
# An empty string is among the choices where the server puts a default in its place.

apps.v1.DaemonSetSpec: {required: [selector, template]}
apps.v1.DeploymentSpec: {required: [selector, template]}
apps.v1.DeploymentStrategy:
  properties:
    type: {enum: [Recreate, RollingUpdate, ""]}
apps.v1.StatefulSetSpec: {required: [selector, template]}

autoscaling.v2.HorizontalPodAutoscalerSpec: {required: [maxReplicas, scaleTargetRef]}

batch.v1.CronJobSpec:
  required: [jobTemplate, schedule]
  properties:
    concurrencyPolicy: {enum: [Allow, Forbid, Replace, ""]}

core.v1.Container:
  required: [name]
  properties:
    name: {maxLength: 63, pattern: "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"}
    imagePullPolicy: {enum: [Always, IfNotPresent, Never, ""]}
core.v1.ContainerPort:
  required: [containerPort]
  properties:
    name: {maxLength: 15}
    containerPort: {minimum: 1, maximum: 65535}
    protocol: {enum: [SCTP, TCP, UDP, ""]}
core.v1.EnvVar: {required: [name]}
core.v1.PodSpec:
  required: [containers]
  properties:
    restartPolicy: {enum: [Always, Never, OnFailure, ""]}
core.v1.ServicePort:
  required: [port]
  properties:
    port: {minimum: 1, maximum: 65535}
    protocol: {enum: [SCTP, TCP, UDP, ""]}
core.v1.ServiceSpec:
  properties:
    type: {enum: [ClusterIP, ExternalName, LoadBalancer, NodePort, ""]}
core.v1.Volume: {required: [name]}
core.v1.VolumeMount: {required: [mountPath, name]}

networking.v1.HTTPIngressPath:
  required: [backend, pathType]
  properties:
    pathType: {enum: [Exact, ImplementationSpecific, Prefix]}

rbac.v1.ClusterRoleBinding: {required: [roleRef]}
rbac.v1.PolicyRule: {required: [verbs]}
rbac.v1.RoleBinding: {required: [roleRef]}
