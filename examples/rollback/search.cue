package search

objects: [{
	apiVersion: "apps/v1"
	kind:       "Deployment"
	metadata: name: "search"
	spec: {
		replicas: 2
		// A rollout that is stuck for this long has failed, even before the instance's timeout.
		progressDeadlineSeconds: 120
		selector: matchLabels: app: "search"
		template: {
			metadata: labels: app: "search"
			spec: containers: [{
				name:  "search"
				image: "nginx:1.28"
				// Without a probe, a pod can count as ready between two crashes.
				readinessProbe: httpGet: {path: "/", port: 80}
			}]
		}
	}
}]
