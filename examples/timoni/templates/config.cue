package templates

#Config: {
	metadata: {name: string, namespace: string}
	moduleVersion: string
	kubeVersion:   string
	message!:      string
}

#Instance: {
	config: #Config
	objects: settings: {
		apiVersion: "v1"
		kind:       "ConfigMap"
		metadata:   config.metadata
		data: {message: config.message, version: config.moduleVersion}
	}
}
