package greeter

// Closed, so that a misspelt value fails the build.
#Values: {
	greeting: *"Hello" | string
	audience!: [string, ...string]
}

values: #Values

objects: [for name in values.audience {
	apiVersion: "v1"
	kind:       "ConfigMap"
	metadata: "name": "greeting-\(name)"
	data: text:       "\(values.greeting), \(name)!"
}]
