package app

_name: "hello"
_labels: "app.kubernetes.io/name": _name

// Every object gets its name and labels from this one rule.
objects: [string]: metadata: {name: _name, labels: _labels}

objects: deployment: {
	apiVersion: "apps/v1"
	kind:       "Deployment"
	spec: {
		replicas: 2
		selector: matchLabels: _labels
		template: {
			metadata: labels: _labels
			spec: containers: [{
				name:  "web"
				image: "nginx:1.28"
				ports: [{name: "http", containerPort: 80}]
			}]
		}
	}
}

objects: service: {
	apiVersion: "v1"
	kind:       "Service"
	spec: {
		selector: _labels
		ports: [{port: 80, targetPort: "http"}]
	}
}
