// The files of a package in parent directories join those of each environment.
package shop

settings: {
	environment!: string
	replicas:     *1 | int
	logLevel:     *"info" | "debug"
}

_namespace: "shop-\(settings.environment)"

objects: [
	{apiVersion: "v1", kind: "Namespace", metadata: name: _namespace},
	{
		apiVersion: "apps/v1"
		kind:       "Deployment"
		metadata: {name: "shop", namespace: _namespace}
		spec: {
			replicas: settings.replicas
			selector: matchLabels: app: "shop"
			template: {
				metadata: labels: app: "shop"
				spec: containers: [{
					name:  "shop"
					image: "nginx:1.28"
					env: [{name: "LOG_LEVEL", value: settings.logLevel}]
				}]
			}
		}
	},
]
