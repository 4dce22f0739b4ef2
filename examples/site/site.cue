@extern(embed)

package site

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"path"
)

values: image: *"nginx:1.28" | string

// Each file of the folder becomes a key.
_files: _ @embed(glob="pages/*.html",type=text)

objects: pages: {
	apiVersion: "v1"
	kind:       "ConfigMap"
	metadata: name: "site"
	data: {for file, text in _files {(path.Base(file)): text}}
}

objects: server: {
	apiVersion: "apps/v1"
	kind:       "Deployment"
	metadata: name: "site"
	spec: selector: matchLabels: app: "site"
	spec: template: {
		metadata: labels: app: "site"
		// Other content gives another template, and so new pods.
		metadata: annotations: checksum: hex.Encode(sha256.Sum256(json.Marshal(objects.pages.data)))
		spec: volumes: [{name: "pages", configMap: name: objects.pages.metadata.name}]
		spec: containers: [{
			name:  "server"
			image: values.image
			volumeMounts: [{name: "pages", mountPath: "/usr/share/nginx/html"}]
		}]
	}
}
