package maps

maps: [name=string]: {apiVersion: "v1", kind: "ConfigMap", metadata: "name": name}
maps: "printed-by-a-command": data: team: string @tag(team)
