package previews

values: provider: status: {
	exportedInputs: *[] | [...{...}]
	lastExportedRevision: *"" | string
}

hasExported: values.provider.status.lastExportedRevision != ""

home: string @tag(home,var=instanceNamespace)

// A row that lacks something is passed over, so that it cannot fail the build for all others.
objects: [for row in values.provider.status.exportedInputs
	if (row.id & =~"^[0-9]{1,20}$") != _|_ if (row.sha & =~"^[0-9a-f]+$") != _|_
	let ns = "preview-\(row.id)"
	for object in [{
		apiVersion: "v1"
		kind:       "Namespace"
		metadata: name: ns
	}, {
		apiVersion: "cue.contrib.flux.io/v1alpha1"
		kind:       "CueInstance"
		metadata: {name: ns, namespace: home}
		spec: {
			interval: "10m"
			sourceRef: {kind: "GitRepository", name: "examples"}
			root: "./examples/fleets/previews"
			path: "./app"
			expressions: ["objects"]
			manifests: []
			values: commit: row.sha
			targetNamespace: ns
			prune:           true
		}
	}] {object},
]
