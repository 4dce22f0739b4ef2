//! The example of a ConfigMap that is made from a folder, with pods that follow it.

use serde_json::json;

use super::name;
use crate::rig::{App, BUSYBOX};

#[test]
#[ignore = "needs root; run `make e2e`"]
fn pods_are_replaced_when_a_file_of_their_config_map_changes() {
    let app = App::new("site");
    let spec = json!({"expressions": ["objects"], "manifests": [], "values": {"image": BUSYBOX}});
    app.api.patch("CueInstance/app", json!({"spec": spec}));
    let example = kit::read_tree(format!("{}/examples/site", kit::ROOT));
    let pod_for = |greeting: &str| {
        let texts = example.iter().map(|(_, bytes)| str::from_utf8(bytes).unwrap());
        let texts: Vec<_> = texts.map(|text| text.replace("Welcome", greeting)).collect();
        let files = example.iter().zip(&texts).map(|((name, _), text)| (&**name, &**text));
        app.publish(&files.collect::<Vec<_>>());
        app.ready();
        let [pod] = &app.pods("site")[..] else { panic!("{:#?}", app.pods("site")) };
        name(pod).to_owned()
    };
    let first = pod_for("Welcome");
    assert_eq!(pod_for("Welcome"), first);
    assert_ne!(pod_for("Hello"), first);
}
