// The shape of a Timoni module: `values`, two tags, two tag variables, and `timoni.apply`.
package main

import "example.com/timoni/templates"

values: templates.#Config

timoni: {
	apiVersion: "v1alpha1"
	instance: templates.#Instance & {
		config: values
		config: {
			metadata: {
				name: string @tag(name)
			}
			metadata: {
				namespace: string @tag(namespace)
			}
			moduleVersion: string @tag(mv,var=moduleVersion)
			kubeVersion:   string @tag(kv,var=kubeVersion)
		}
	}
	apply: app: [for object in instance.objects {object}]
}
