// `!` demands a field. Without it, unification would fill the field in and find nothing wrong.
package policies

import "list"

#RequiredLabels: {
	metadata!: {
		labels!: {"app.kubernetes.io/name"!: string, ...}
		...
	}
	...
}

// An image needs a digest, or a tag other than `latest`. No tag at all means `latest`.
#NoLatestTag: #Workload & {
	#container: {image!: =~":[^:/]+$" & !~":latest$", ...}
}

#ResourceLimits: #Workload & {
	#container: {resources!: {limits!: {memory!: string | number, ...}, ...}, ...}
}

#NotPrivileged: #Workload & {
	#container: {securityContext?: {privileged?: false, ...}, ...}
}

// Applies `#container` to each container of a Pod, or of a kind that makes Pods.
#Workload: {
	#container: _
	let pod = {containers?: [...#container], initContainers?: [...#container], ...}
	let template_ = {template?: {spec?: pod, ...}, ...}

	kind!: string
	if kind == "Pod" {spec?: pod}
	if kind == "CronJob" {spec?: {jobTemplate?: {spec?: template_, ...}, ...}}
	if kind =~ "^(Deployment|StatefulSet|DaemonSet|ReplicaSet|ReplicationController|Job)$" {spec?: template_}
	...
}

// The rules below have `scope: Build`, and so are unified with the list of all objects. `#objects` gets
// a copy of that list to read from, and an `error` inside an item blames that one object.

#ServiceSelectsWorkload: {
	#objects: _
	[...{
		kind!: string
		metadata!: {namespace!: string, ...}
		spec?: _
		if kind == "Service" if spec.selector != _|_ {
			let workloads = [
				for o in #objects if o.metadata.namespace == metadata.namespace
				let pod = [if o.kind == "Pod" {o}, o.spec.template][0]
				if pod.metadata.labels != _|_
				if (#Match & {selector: matchLabels: spec.selector, labels: pod.metadata.labels}).ok {o},
			]
			if len(workloads) == 0 {error("selects no workload of this instance")}
		}
		...
	}]
}

#HasDisruptionBudget: {
	#objects: _
	[...{
		kind!: string
		metadata!: {namespace!: string, ...}
		spec?: _
		if kind == "Deployment" if spec.replicas != _|_ if spec.replicas > 1 {
			let budgets = [
				for o in #objects if o.metadata.namespace == metadata.namespace
				if o.kind == "PodDisruptionBudget" if o.spec.selector != _|_
				if (#Match & {selector: o.spec.selector, labels: spec.template.metadata.labels}).ok {o},
			]
			if len(budgets) == 0 {error("has several replicas, and no PodDisruptionBudget")}
		}
		...
	}]
}

// `ok` tells whether the labels meet a label selector.
#Match: {
	selector: {matchLabels: [string]: string, matchExpressions: [...]}
	labels: [string]: string
	let pairs = [for key, value in labels {"\(key)=\(value)"}]
	let missed = [
		for key, value in selector.matchLabels if !list.Contains(pairs, "\(key)=\(value)") {key},
		for e in selector.matchExpressions
		let has = labels[e.key] != _|_
		let isIn = len([if e.values != _|_ for value in e.values if list.Contains(pairs, "\(e.key)=\(value)") {value}]) > 0
		if !{In: isIn, NotIn: !isIn, Exists: has, DoesNotExist: !has}[e.operator] {e.key},
	]
	ok: len(missed) == 0
}
