package policy

// Each object is judged by itself. `!` demands a field, and `...` admits all others.
#Policy: {
	kind!: string
	metadata!: {
		labels!: {team!: string, ...}
		...
	}
	if kind == "Service" {
		spec!: {type?: "ClusterIP", ...}
	}
	...
}
