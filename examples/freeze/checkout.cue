package checkout

objects: [{
	apiVersion: "v1"
	kind:       "ConfigMap"
	metadata: name: "checkout"
	data: provider: "cards"
}]
