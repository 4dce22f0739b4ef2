package app

objects: ingress: {
	apiVersion: "networking.k8s.io/v1"
	kind:       "Ingress"
	spec: defaultBackend: service: {name: _name, port: number: 80}
}
