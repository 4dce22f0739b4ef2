@extern(embed)

package teams

import "path"

// A folder is a team if it has this file.
files: [string]: close({contact!: string})
files: _ @embed(glob="*/team.yaml")

home: string @tag(home,var=instanceNamespace)

objects: [for file, team in files
	let folder = path.Dir(file, path.Unix)
	let ns = "team-\(folder)"
	for object in [{
		apiVersion: "v1"
		kind:       "Namespace"
		metadata: {name: ns, annotations: "example.com/contact": team.contact}
	}, {
		apiVersion: "v1"
		kind:       "ServiceAccount"
		metadata: {name: "deployer", namespace: ns}
	}, {
		apiVersion: "rbac.authorization.k8s.io/v1"
		kind:       "RoleBinding"
		metadata: {name: "deployer", namespace: ns}
		roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "admin"}
		subjects: [{kind: "ServiceAccount", name: "deployer", namespace: ns}]
	}, {
		apiVersion: "cue.contrib.flux.io/v1alpha1"
		kind:       "CueInstance"
		metadata: {name: folder, namespace: ns}
		spec: {
			interval: "10m"
			sourceRef: {kind: "GitRepository", name: "examples", namespace: home}
			root:               "./examples/fleets/teams/\(folder)/deploy"
			serviceAccountName: "deployer"
			targetNamespace:    ns
			prune:              true
		}
	}] {object},
]
