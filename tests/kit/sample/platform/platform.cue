// The platform team's instance declares the namespaces and the shared services.
package platform

objects: [
	for ns in ["data", "shop"] for object in [
		{apiVersion: "v1", kind: "Namespace", metadata: {name: ns, labels: sample: "true"}},
		{apiVersion: "v1", kind: "ServiceAccount", metadata: {name: "default", namespace: ns}},
	] {object},
	for service in ["cache", "postgres"] {
		apiVersion: "cue.contrib.flux.io/v1alpha1"
		kind:       "CueInstance"
		metadata: {name: service, namespace: "data"}
		spec: {
			interval: "10m"
			sourceRef: {kind: "GitRepository", name: "platform", namespace: "flux-system"}
			path: "./apps/\(service)"
			expressions: ["objects"]
			targetNamespace: "data"
			prune:           true
			driftPolicy:     "Report"
		}
	},
]
