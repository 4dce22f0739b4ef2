// Each app has a folder below this one that fills in `app`.
package apps

app: {
	name!:    string
	version!: string
	replicas: int & >=1 & <=10 | *2
	memory:   *"256Mi" | string
	settings: [string]: string
}

_labels: "app.kubernetes.io/name": app.name

objects: [string]: metadata: {name: app.name, labels: _labels}

objects: settings: {
	apiVersion: "v1"
	kind:       "ConfigMap"
	data: app.settings & {LOG_FORMAT: "json"}
}

objects: service: {
	apiVersion: "v1"
	kind:       "Service"
	spec: {selector: _labels, ports: [{port: 80, targetPort: 8080}]}
}

objects: deployment: {
	apiVersion: "apps/v1"
	kind:       "Deployment"
	metadata: annotations: "cue.contrib.flux.io/wave": "1"
	spec: {
		replicas: app.replicas
		selector: matchLabels: _labels
		template: {
			metadata: labels: _labels
			spec: containers: [{
				name:  "app"
				image: "registry.example/\(app.name):\(app.version)"
				envFrom: [{configMapRef: name: app.name}]
				if app.memory != "" {resources: limits: memory: app.memory}
			}]
		}
	}
}
