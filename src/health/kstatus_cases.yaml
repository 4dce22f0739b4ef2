# The cases of the test in kstatus.rs. Each has an object and the health that it must get.

- kind: Deployment
  group: apps
  object: {spec: {replicas: 3}, status: {replicas: 3, updatedReplicas: 3, availableReplicas: 2}}
  inProgress: 2 of 3 replicas available

- kind: Deployment
  group: apps
  object: {status: {replicas: 2, updatedReplicas: 1}}
  inProgress: 1 old replicas pending termination

- kind: Deployment
  group: apps
  object: {spec: {replicas: 0}, status: {conditions: [{type: Available, status: 'True'}]}}
  healthy: true

- kind: Deployment
  group: apps
  object: {spec: {replicas: 0, progressDeadlineSeconds: 600},
    status: {conditions: [{type: Available, status: 'True'}]}}
  inProgress: the new ReplicaSet is not available

- kind: Deployment
  group: apps
  object: {status: {conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}}
  failed: ProgressDeadlineExceeded

- kind: Deployment
  group: apps
  object: {metadata: {generation: 2}, status: {observedGeneration: 1,
    conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}}
  inProgress: its controller has not seen the latest generation

- kind: StatefulSet
  group: apps
  object: {spec: {updateStrategy: {type: OnDelete}}}
  healthy: true

- kind: StatefulSet
  group: apps
  object: {spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 1}}},
    status: {replicas: 3, readyReplicas: 3, updatedReplicas: 1}}
  inProgress: 1 of 2 replicas updated

- kind: StatefulSet
  group: apps
  object: {status: {replicas: 1, readyReplicas: 1, currentReplicas: 1, currentRevision: a,
    updateRevision: b}}
  inProgress: the update has not finished

- kind: ReplicaSet
  group: apps
  object: {status: {replicas: 1, fullyLabeledReplicas: 1, availableReplicas: 1, readyReplicas: 1}}
  healthy: true

- kind: ReplicaSet
  group: apps
  object: {status: {conditions: [{type: ReplicaFailure, status: 'True', message: quota}]}}
  inProgress: 'ReplicaFailure is True: quota'

- kind: DaemonSet
  group: apps
  object: {metadata: {generation: 1}, status: {desiredNumberScheduled: 0}}
  inProgress: its controller has not seen the latest generation

- kind: DaemonSet
  group: apps
  object: {metadata: {generation: 1}, status: {observedGeneration: 1, desiredNumberScheduled: 2,
    currentNumberScheduled: 2, updatedNumberScheduled: 1}}
  inProgress: 1 of 2 replicas updated

- kind: Pod
  object: {status: {phase: Failed}}
  healthy: true

- kind: Pod
  object: {metadata: {name: p}, status: {phase: Running, containerStatuses: [{name: c,
    state: {waiting: {reason: CrashLoopBackOff}}}]}}
  failed: container c of pod p is in CrashLoopBackOff

- kind: Pod
  object: {metadata: {creationTimestamp: '2020-01-01T00:00:00Z'}, status: {phase: Pending,
    conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}}
  failed: Unschedulable

- kind: Job
  group: batch
  object: {status: {startTime: now}}
  inProgress: not complete

- kind: Job
  group: batch
  object: {spec: {suspend: true}}
  healthy: true

- kind: Job
  group: batch
  object: {status: {conditions: [{type: Failed, status: 'True', reason: BackoffLimitExceeded}]}}
  failed: BackoffLimitExceeded

- kind: PersistentVolumeClaim
  object: {status: {phase: Pending}}
  inProgress: not bound

- kind: Service
  object: {spec: {type: LoadBalancer}}
  inProgress: no cluster IP

- kind: ConfigMap
  object: {metadata: {deletionTimestamp: now}}
  inProgress: terminating

- kind: CustomResourceDefinition
  group: apiextensions.k8s.io
  object: {status: {conditions: [{type: Established, status: 'False', reason: Installing}]}}
  inProgress: not established

- kind: CustomResourceDefinition
  group: apiextensions.k8s.io
  object: {status: {conditions: [{type: NamesAccepted, status: 'False', reason: Conflict}]}}
  failed: Conflict

- kind: Widget
  group: a.example
  object: {}
  healthy: true

- kind: Widget
  group: a.example
  object: {status: {conditions: [{type: Ready, status: Unknown}]}}
  inProgress: Ready is Unknown

- kind: Widget
  group: a.example
  object: {status: {conditions: [{type: Stalled, status: 'True', reason: Bad}, {type: Ready,
    status: 'True'}]}}
  failed: Bad
