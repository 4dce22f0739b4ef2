// `!` demands a field. Without it, unification would fill the field in and find nothing wrong.
package policies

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
