package policy

// The policy judges what the overlay gives, with its variables filled in.
#Policy: {
	kind!: string
	if kind == "Deployment" {
		spec!: {
			replicas!: >=2
			template!: {
				spec!: {hostNetwork?: false, ...}
				...
			}
			...
		}
	}
	...
}
