package app

// To have Kubernetes' types checked as you write, run `flux-cue schemas --cue`, and then add:
//
//	import apps "k8s.io/apps/v1"
//	objects: deployment: apps.#Deployment

// The instance's `values` are unified with these. A definition is closed, so a misspelt one is an error.
values: #Values

#Values: {
	image:    *"nginx:1.28" | string
	replicas: *1 | int & >=0
}

_name: "app"
_labels: "app.kubernetes.io/name": _name

objects: [string]: metadata: {name: _name, labels: _labels}

objects: deployment: {
	apiVersion: "apps/v1"
	kind:       "Deployment"
	spec: {
		replicas: values.replicas
		selector: matchLabels: _labels
		template: {
			metadata: labels: _labels
			spec: containers: [{name: _name, image: values.image, ports: [{name: "http", containerPort: 80}]}]
		}
	}
}

objects: service: {
	apiVersion: "v1"
	kind:       "Service"
	spec: {selector: _labels, ports: [{port: 80, targetPort: "http"}]}
}
