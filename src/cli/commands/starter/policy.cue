package app

// Each object is judged by itself. `!` demands a field, and `...` admits all others.
#Policy: {
	kind!: string
	metadata!: {labels!: {"app.kubernetes.io/name"!: string, ...}, ...}
	if kind == "Deployment" {
		spec!: {template!: {spec!: {containers!: [...{image!: !~":latest$", ...}], ...}, ...}, ...}
	}
	...
}
