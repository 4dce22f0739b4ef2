//! kustomize, in the shipped image and under the pod's own restrictions.

use serde_json::json;

use super::web;
use crate::rig::App;

#[test]
#[ignore = "needs root; run `make e2e`"]
fn an_overlay_is_built_in_the_pod() {
    let app = App::new("overlay");
    let kustomize = json!({"path": "prod"});
    let spec = json!({"expressions": null, "kustomize": kustomize, "postBuild": {"substitute": {"version": "v2"}}});
    app.api.patch("CueInstance/app", json!({"spec": spec}));
    let env = |version: &str| json!([{"name": "VERSION", "value": version}]);
    app.publish(&[
        ("base/web.yaml", &web(&json!({})).to_string()),
        ("prod/kustomization.yaml", "resources: [../base/web.yaml]\npatches: [{path: env.yaml}]"),
        ("prod/env.yaml", &web(&json!({"env": env("${version}")})).to_string()),
    ]);
    app.ready();
    assert_eq!(app.pods("web")[0]["spec"]["containers"][0]["env"], env("v2"));
}
