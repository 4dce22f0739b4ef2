package app

values: commit: string

objects: [{
	apiVersion: "apps/v1"
	kind:       "Deployment"
	metadata: name: "shop"
	spec: {
		selector: matchLabels: app: "shop"
		template: {
			metadata: labels: app: "shop"
			spec: containers: [{name: "web", image: "example.com/shop:\(values.commit)"}]
		}
	}
}]
