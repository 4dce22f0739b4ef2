//! A repository of many instances, each with a folder of CUE, for tests and for the benchmark.

const MODULE: &str = "module: \"example.com/fleet\"\nlanguage: version: \"v0.16.0\"\n";

const APP: &str = r#"package app

values: {replicas: *1 | int}

_labels: app: "NAME"

out: [string]: metadata: name: "NAME"
out: deployment: {
	apiVersion: "apps/v1"
	kind:       "Deployment"
	spec: {
		replicas: values.replicas
		selector: matchLabels: _labels
		template: metadata: labels: _labels
		template: spec: containers: [{
			name:  "app"
			image: "app:1"
			ports: [{containerPort: 80}]
			resources: limits: {cpu: 0.5, memory: "64Mi"}
		}]
	}
}
out: service: {
	apiVersion: "v1"
	kind:       "Service"
	spec: {selector: _labels, ports: [{port: 80, targetPort: 80}]}
}
out: ingress: {
	apiVersion: "networking.k8s.io/v1"
	kind:       "Ingress"
	spec: defaultBackend: service: {name: "NAME", port: number: 80}
}
out: account: {apiVersion: "v1", kind: "ServiceAccount"}
"#;

const INSTANCE: &str = "apiVersion: cue.contrib.flux.io/v1alpha1
kind: CueInstance
metadata: {name: NAME, namespace: apps}
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: fleet}
  path: apps/NAME
  expressions: [out]
  targetNamespace: apps
  prune: true
  values: {replicas: 2}
";

/// Returns the files: `apps/app-N/app.cue` and `clusters/prod/app-N.yaml` for each instance.
pub fn files(count: usize) -> Vec<(String, String)> {
    let instances = (0..count).flat_map(|index| {
        let name = format!("app-{index}");
        [
            (format!("apps/{name}/app.cue"), APP.replace("NAME", &name)),
            (format!("clusters/prod/{name}.yaml"), INSTANCE.replace("NAME", &name)),
        ]
    });
    instances.chain([("cue.mod/module.cue".into(), MODULE.into())]).collect()
}
