# Each case is merged into the object before it. `vet` must name the field that it lists, and the
# server must refuse it. Both must accept a case that lists no field.

- object:
    apiVersion: apps/v1
    kind: Deployment
    spec:
      selector: {matchLabels: {a: b}}
      template:
        metadata: {labels: {a: b}, creationTimestamp: null}
        spec: {containers: [{name: a, image: a}]}
  cases:
    - ["", {}]
    - ["", {status: {replicas: 1}, spec: {replicas: null, paused: false}}]
    - ["", {spec: {strategy: {type: "", rollingUpdate: {maxSurge: 25%, maxUnavailable: 1}}}}]
    - ["", {metadata: {annotations: {Example.com/A: b}, labels: {a: ""}}}]
    - [spec.replica, {spec: {replica: 1}}]
    - [spec.replicas, {spec: {replicas: "1"}}]
    - [spec.replicas, {spec: {replicas: 3000000000}}]
    - [spec.selector, {spec: {selector: null}}]
    - [spec.selector.matchLabels.a, {spec: {selector: {matchLabels: {a: c}}}}]
    - [spec.strategy.type, {spec: {strategy: {type: Rolling}}}]
    - [spec.template.spec.containers, {spec: {template: {spec: {containers: null}}}}]
    - [spec.template.spec.restartPolicy, {spec: {template: {spec: {restartPolicy: always}}}}]
    - [spec.template.metadata.labels.c, {spec: {template: {metadata: {labels: {c: a b}}}}}]
    - [metadata.name, {metadata: {name: Web}}]
    - [metadata.labels.a/b/c, {metadata: {labels: {a/b/c: d}}}]
    - [kind, {kind: Deploymnet}]
    - [apiVersion, {apiVersion: extensions/v1beta1}]
    - [apiVersion, {apiVersion: v1}]
    - ["", {kind: StatefulSet}]
    - [spec.template, {kind: StatefulSet, spec: {template: null}}]
    - [spec.selector, {kind: DaemonSet, spec: {selector: null}}]

- object: {apiVersion: v1, kind: PodTemplate, template: {spec: {containers: [{name: a, image: a}]}}}
  cases:
    - ["", {template: {spec: {containers: [{name: a, image: a, resources: {limits: {cpu: 0.5, memory: 1e9, ephemeral-storage: +1.5Gi}, requests: {cpu: 100m, memory: "129e6"}}}]}}}]
    - ["", {template: {spec: {containers: [{name: a, image: a, imagePullPolicy: "", env: [{name: a.b-c}], readinessProbe: {grpc: {port: 1}}, livenessProbe: {httpGet: {port: http}}}]}}}]
    - ["", {template: {spec: {volumes: [{name: a}, {name: b, projected: {}}]}}}]
    - ["template.spec.containers[0].resources.limits.memory", {template: {spec: {containers: [{name: a, image: a, resources: {limits: {memory: 1GB}}}]}}}]
    - ["template.spec.containers[0].name", {template: {spec: {containers: [{name: a_b, image: a}]}}}]
    - ["template.spec.containers[0].name", {template: {spec: {containers: [{image: a}]}}}]
    - ["template.spec.containers[0].imagePullPolicy", {template: {spec: {containers: [{name: a, image: a, imagePullPolicy: always}]}}}]
    - ["template.spec.containers[0].env[0].name", {template: {spec: {containers: [{name: a, image: a, env: [{value: a}]}]}}}]
    - ["template.spec.containers[0].env[0].value", {template: {spec: {containers: [{name: a, image: a, env: [{name: a, value: 1}]}]}}}]
    - ["template.spec.containers[0].ports[0].containerPort", {template: {spec: {containers: [{name: a, image: a, ports: [{containerPort: "80"}]}]}}}]
    - ["template.spec.containers[0].ports[0].containerPort", {template: {spec: {containers: [{name: a, image: a, ports: [{containerPort: 65536}]}]}}}]
    - ["template.spec.containers[0].ports[0].containerPort", {template: {spec: {containers: [{name: a, image: a, ports: [{name: a}]}]}}}]
    - ["template.spec.containers[0].ports[0].name", {template: {spec: {containers: [{name: a, image: a, ports: [{containerPort: 1, name: sixteen-letters1}]}]}}}]
    - ["template.spec.containers[0].ports[0].protocol", {template: {spec: {containers: [{name: a, image: a, ports: [{containerPort: 1, protocol: tcp}]}]}}}]
    - ["template.spec.containers[0].volumeMounts[0].mountPath", {template: {spec: {volumes: [{name: a}], containers: [{name: a, image: a, volumeMounts: [{name: a}]}]}}}]
    - ["template.spec.volumes[0].name", {template: {spec: {volumes: [{emptyDir: {}}]}}}]

- object: {apiVersion: v1, kind: Service, spec: {ports: [{port: 80}]}}
  cases:
    - ["", {spec: {ports: [{name: a, port: 80, targetPort: http}, {name: b, port: 81, targetPort: 81, protocol: ""}]}}]
    - ["", {spec: {ports: null, clusterIP: None}}]
    - [spec.type, {spec: {type: Loadbalancer}}]
    - ["spec.ports[0].port", {spec: {ports: [{port: 0}]}}]
    - ["spec.ports[0].port", {spec: {ports: [{name: a}]}}]
    - ["spec.ports[0].protocol", {spec: {ports: [{port: 1, protocol: HTTP}]}}]
    - [metadata.name, {metadata: {name: a.b}}]

- object: {apiVersion: v1, kind: Secret}
  cases:
    - ["", {data: {a: "YQ==\n", .b: "", c: "YW\r\nI="}, stringData: {c: not base64!}}]
    - [data.a, {data: {a: not base64!}}]
    - [data.a, {data: {a: YQ}}]
    - [stringData.a, {stringData: {a: 1}}]
    - ["data.***", {data: {a b: ""}}]

- object:
    apiVersion: batch/v1
    kind: CronJob
    spec:
      schedule: "@daily"
      jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
  cases:
    - ["", {}]
    - [spec.schedule, {spec: {schedule: null}}]
    - [spec.concurrencyPolicy, {spec: {concurrencyPolicy: Never}}]
    - [metadata.name, {metadata: {name: a-name-of-fifty-three-characters-is-one-too-many-here}}]
    - [apiVersion, {apiVersion: batch/v1beta1}]

- object:
    apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}
  cases:
    - ["", {}]
    - [spec.maxReplicas, {spec: {maxReplicas: null}}]

- object: {apiVersion: networking.k8s.io/v1, kind: Ingress}
  cases:
    - ["", {spec: {rules: [{http: {paths: [{pathType: ImplementationSpecific, backend: {service: {name: a, port: {number: 1}}}}]}}]}}]
    - ["spec.rules[0].http.paths[0].pathType", {spec: {rules: [{http: {paths: [{path: /, backend: {service: {name: a, port: {number: 1}}}}]}}]}}]

- object: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}
  cases:
    - ["", {metadata: {name: "system:A_b"}}]
    - ["rules[0].verbs", {rules: [{apiGroups: [""], resources: [pods]}]}]
    - ["", {kind: RoleBinding, roleRef: {kind: Role, name: a}}]
    - [roleRef, {kind: RoleBinding}]
    - [roleRef, {kind: ClusterRoleBinding}]

- object:
    apiVersion: cue.contrib.flux.io/v1alpha1
    kind: CueInstance
    spec: {interval: 1h30m, prune: true, sourceRef: {kind: Bucket, name: a}}
  cases:
    - ["", {spec: {values: {any: [thing]}, historyLimit: 0}}]
    - [spec.interval, {spec: {interval: 1d}}]
    - [spec.driftPolicy, {spec: {driftPolicy: Fix}}]
    - [spec.expresions, {spec: {expresions: [a]}}]
    - [spec.prune, {spec: {prune: null}}]
    - [spec, {spec: {command: a, expressions: [b]}}]
    - [spec, {spec: {historyLimit: 0, rollback: {onFailure: true}}}]

- object:
    apiVersion: cue.contrib.flux.io/v1alpha1
    kind: CuePolicy
    spec: {schema: a, sourceRef: {kind: Bucket, name: a, namespace: a}}
  cases:
    - ["", {}]
    - [spec.sourceRef, {spec: {sourceRef: {namespace: null}}}]

- object: {apiVersion: $NS.example/v1, kind: Widget, spec: {name: a}}
  cases:
    - ["", {spec: {mode: Warn, port: http, open: {a: {b: 1}}, one: {a: 1}}}]
    - ["", {spec: {port: 1, embedded: {apiVersion: v1, kind: A, metadata: {name: a}, a: 1}}}]
    - ["", {spec: {word: "a\u00a0b"}}]
    - [spec.word, {spec: {word: a b}}]
    - [spec.name, {spec: {name: null}}]
    - [spec.name, {spec: {name: A}}]
    - [spec.size, {spec: {size: 0}}]
    - [spec.port, {spec: {port: true}}]
    - [spec.one, {spec: {one: {a: 1, b: 1}}}]
    - [spec.other, {spec: {other: 1}}]
    - [apiVersion, {apiVersion: $NS.example/v2}]
