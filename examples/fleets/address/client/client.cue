package client

values: resolver: spec: clusterIP: *"" | string

address: values.resolver.spec.clusterIP

// A name server cannot be named by its name, so this needs the address that the cluster has chosen.
objects: [{
	apiVersion: "v1"
	kind:       "ConfigMap"
	metadata: name:      "client"
	data: "resolv.conf": "nameserver \(address)\n"
}]
