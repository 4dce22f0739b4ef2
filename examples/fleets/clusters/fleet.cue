package fleet

// A cluster without the label `stage` counts as production.
values: clusters: [...{metadata: {name: string, labels: stage: *"production" | string}}]

home: string @tag(home,var=instanceNamespace)

objects: [for cluster in values.clusters {
	let stage_ = cluster.metadata.labels.stage

	apiVersion: "cue.contrib.flux.io/v1alpha1"
	kind:       "CueInstance"
	metadata: {
		name:      "shop-\(cluster.metadata.name)"
		namespace: home
		labels: {fleet: "shop", stage: stage_}
	}
	spec: {
		interval: "10m"
		sourceRef: {kind: "GitRepository", name: "examples"}
		root: "./examples/fleets/clusters/shop"
		kubeConfig: secretRef: name: cluster.metadata.name
		targetNamespace: "default"
		prune:           true
		wait:            true
		if stage_ != "canary" {
			dependsOn: [{selector: matchLabels: {fleet: "shop", stage: "canary"}, soak: "10m"}]
		}
	}
}]
