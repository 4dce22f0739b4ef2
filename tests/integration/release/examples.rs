//! Everything under `examples/` works as it is written.

use crate::support::*;

#[test]
fn every_example_becomes_ready_with_exactly_what_the_cli_builds() {
    let w = world_with(&["--allow-commands"]);
    // The examples' own namespaces become the test's.
    let localize = |text: &[u8]| {
        w.expand(
            &String::from_utf8_lossy(text)
                .replace("shop-\\(", "$NS-\\(")
                .replace("Namespace: default", "Namespace: $NS")
                .replace("value: default", "value: $NS"),
        )
    };
    let files: Vec<_> = kit::read_tree(format!("{}/examples", kit::ROOT))
        .iter()
        .map(|(name, text)| (format!("examples/{name}"), localize(text)))
        .collect();
    w.flux.publish(&w.api, "GitRepository/examples", &w.revision(), &kit::pack(&files));
    let instances: Vec<_> = files
        .iter()
        .filter(|(name, _)| name.ends_with("/instance.yaml"))
        .flat_map(|(_, text)| kit::documents(text))
        .collect();
    for mut instance in instances.clone() {
        instance["metadata"]["labels"] = json!({"test": w.api.namespace});
        w.api.try_apply(&instance).unwrap();
    }
    assert_eq!(instances.len(), 7);
    for instance in &instances {
        w.ready(instance["metadata"]["name"].as_str().unwrap());
    }
    assert_eq!(
        w.api.names("ConfigMap"),
        ["cache", "greeting-dev", "greeting-ops", "notice", "printed-by-a-command"]
    );
    assert_eq!(
        w.api.object("ConfigMap/notice")["data"],
        json!({"message": "Deployed without Timoni", "version": "1.0.0"})
    );
    assert_eq!(
        w.api.within(&w.expand("$NS-production")).object("Deployment/shop")["spec"]["replicas"],
        3
    );
    assert_eq!(w.api.names("Ingress").len(), 1);
    assert_eq!(condition(&w.ready("cache"), "Validated")["status"], "True");

    let checkout =
        Checkout::of(&w, &files.iter().map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>());
    for instance in &instances {
        let name = instance["metadata"]["name"].as_str().unwrap();
        let root = instance["spec"]["root"].as_str().unwrap();
        let built = kit::documents(&checkout.run(
            &format!("build -f {root}/instance.yaml --name {name}"),
            0,
            &[],
        ));
        assert_eq!(built.len(), w.inventory(name).len());
        for mut object in built {
            // Applying it as the controller would change nothing: no value, and no field that it owns.
            kit::merge(
                &mut object,
                &json!({"metadata": {"labels": {"cue.contrib.flux.io/name": name, "cue.contrib.flux.io/namespace": w.api.namespace}}}),
            );
            let path = w.api.path_of(&object);
            let applied = w.api.send(
                "PATCH",
                &format!("{path}?fieldManager=cue-controller&dryRun=All"),
                "apply-patch+yaml",
                &object.to_string(),
            );
            assert_eq!(applied, w.api.send("GET", &path, "json", ""));
        }
    }
}
