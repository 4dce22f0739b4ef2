# Each case has a cause, or none, and statuses that must all give it: those of the container `main`
# under `containers`, and whole ones under `pods`. It is noon.
- cause: container main of pod p is in CrashLoopBackOff
  containers:
    - {state: {waiting: {reason: CrashLoopBackOff, message: back-off 10s}}}
    - {restartCount: 1, state: {terminated: {exitCode: 1, reason: Error, message: secret}}, lastState: {terminated: {exitCode: 2}}}
    - {restartCount: 1, state: {terminated: {exitCode: 0, reason: Completed}}, lastState: {terminated: {exitCode: 0}}}
    - {restartCount: 2, state: {waiting: {}}, lastState: {terminated: {exitCode: 1}}}
    - {restartCount: 2, state: {running: {startedAt: '2026-01-01T11:59:59Z'}}, lastState: {terminated: {exitCode: 1, message: secret}}}
- cause: container main of pod p is in CrashLoopBackOff after OOMKilled
  containers:
    - {state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {reason: OOMKilled}}}
    - {state: {terminated: {exitCode: 137, reason: OOMKilled}}, lastState: {terminated: {reason: Error}}}
    - {restartCount: 5, state: {running: {startedAt: '2026-01-01T11:59:59Z'}}, lastState: {terminated: {reason: OOMKilled}}}
- cause: container main of pod p is in CrashLoopBackOff after StartError
  containers:
    - {state: {waiting: {reason: RunContainerError, message: secret}}, lastState: {terminated: {reason: StartError}}}
    - {state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {reason: StartError, message: secret}}}
- cause: init container setup of pod p is in CrashLoopBackOff
  pods:
    - phase: Pending
      initContainerStatuses:
        - {name: done, ready: true, state: {terminated: {exitCode: 0}}, lastState: {terminated: {exitCode: 1}}}
        - {name: setup, state: {waiting: {reason: CrashLoopBackOff}}}
      containerStatuses: [{name: main, state: {waiting: {reason: PodInitializing}}}]
- cause: 'container main of pod p is in ImagePullBackOff: app:2'
  containers:
    - {image: 'app:2', state: {waiting: {reason: ErrImagePull, message: 'dial tcp 10.0.0.1:51234'}}}
    - {image: 'app:2', state: {waiting: {reason: RegistryUnavailable}}}
    - {image: 'app:2', state: {waiting: {reason: ImagePullBackOff, message: Back-off}}}
- cause: 'container main of pod p is in InvalidImageName: App'
  containers: [{image: App, state: {waiting: {reason: InvalidImageName}}}]
- cause: 'container main of pod p is in CreateContainerConfigError: secret "s" not found'
  containers: [{state: {waiting: {reason: CreateContainerConfigError, message: secret "s" not found}}}]
- cause: container main of pod p is in PostStartHookError
  containers: [{state: {waiting: {reason: PostStartHookError, message: secret}}}]
- cause: 'pod p is Unschedulable: 0/3 nodes are available: 3 Insufficient cpu'
  pods:
    - conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: '0/3 nodes are available: 3 Insufficient cpu. preemption: no'}]
- cause: container main of pod p exited with code 3
  containers: [{state: {terminated: {exitCode: 3, reason: Error, message: secret}}}]
  pods:
    - {phase: Failed, containerStatuses: [{name: main, state: {terminated: {exitCode: 3}}, lastState: {terminated: {exitCode: 3}}}]}
- cause: 'container main of pod p failed: OOMKilled'
  containers: [{state: {terminated: {exitCode: 137, reason: OOMKilled}}}]
- cause: 'pod p failed: Evicted'
  pods: [{phase: Failed, reason: Evicted}]
- containers:
    - {state: {waiting: {reason: ContainerCreating}}}
    - {state: {running: {startedAt: '2026-01-01T11:59:59Z'}}}
    - {restartCount: 1, state: {running: {startedAt: '2026-01-01T11:59:59Z'}}, lastState: {terminated: {exitCode: 1}}}
    - {restartCount: 5, state: {running: {startedAt: '2026-01-01T11:00:00Z'}}, lastState: {terminated: {exitCode: 1}}}
    - {restartCount: 5, ready: true, state: {running: {startedAt: '2026-01-01T11:59:59Z'}}, lastState: {terminated: {exitCode: 1}}}
  pods:
    - {}
    - {conditions: [{type: PodScheduled, status: 'True'}]}
    - {phase: Succeeded, initContainerStatuses: [{name: sidecar, state: {terminated: {exitCode: 137}}}]}
    - {containerStatuses: 1}
- spec: {restartPolicy: OnFailure}
  containers: [{restartCount: 1, state: {terminated: {exitCode: 0}}, lastState: {terminated: {exitCode: 1}}}]
