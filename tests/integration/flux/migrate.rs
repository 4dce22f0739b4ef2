//! `flux-cue migrate`, and its `--apply`.

use super::running::Running;
use crate::support::*;

#[test]
fn objects_go_to_an_instance_and_back_wherever_the_command_is_interrupted() {
    let running = Running::new(&json!({}));
    for writes in 1.. {
        let is_apply_cut = running.interrupt("--apply", writes);
        running.migrate(
            "--apply",
            0,
            &["kind: CueInstance", "kubectl delete kustomization app -n $NS"],
        );
        running.assert_handed_over();
        let is_revert_cut = running.interrupt("--revert", writes);
        running.migrate("--revert", 0, &[]);
        running.reconcile();
        running.assert_with_flux();

        // An interrupted hand-over can be given up, too.
        running.interrupt("--apply", writes);
        running.migrate("--revert", 0, &[]);
        running.assert_with_flux();
        if !is_apply_cut && !is_revert_cut {
            assert!(writes > 6);
            break;
        }
    }
}

#[test]
fn any_difference_stops_the_hand_over_and_leaves_nothing_behind() {
    let running = Running::new(&json!({}));
    let Running { w, manifests: [map, web], .. } = &running;
    let other = config_map("other", "1");
    for (source, expected) in [
        (vec![&*config_map("a", "2"), web], "ConfigMap/$NS/a: it differs in data.k"),
        (vec![&*merged(map, "data: null"), web], "ConfigMap/$NS/a: it differs in data"),
        (vec![web], "ConfigMap/$NS/a: only the Kustomization has it"),
        (vec![map, web, &other], "ConfigMap/$NS/other: only the instance has it"),
        (vec!["not: [yaml"], "the instance cannot take over: BuildFailed"),
    ] {
        w.declare(&source);
        running.migrate("--apply", 1, &[expected, "keeps its objects"]);
        running.assert_with_flux();
    }
    w.declare(&[map, web]);
    let added = json!({"spec": {"template": {"metadata": {"annotations": {"debug": "on"}}}}});
    w.api.patch_as("kubectl-edit", "Deployment/web", "", added);
    running.migrate("--apply", 1, &["Deployment/$NS/web: it would lose what kubectl added"]);
    assert_eq!(w.api.object("Kustomization/app")["metadata"]["generation"], 1);
}

#[test]
fn what_the_server_has_put_into_the_empty_maps_of_kustomize_controller_stays() {
    let mut running = Running::new(&json!({}));
    let job = job("once", "one");
    running.w.declare(&[&running.manifests[0], &job]);
    running.manifests[1] = merged(&job, "spec: {template: {metadata: {}}}");
    running.reconcile();
    let before = running.w.api.object("Job/once")["spec"].take();
    running.migrate("--apply", 0, &[]);
    assert_eq!(managers(&running.w, "Job/once"), ["cue-controller"]);
    assert_eq!(running.w.api.object("Job/once")["spec"], before);
}

#[test]
fn objects_that_the_controller_does_not_adopt_change_hands_too() {
    let mut running = Running::new(&json!({}));
    let with_ssa = |manifest: &str, value: &str| {
        merged(
            manifest,
            &format!("metadata: {{annotations: {{kustomize.toolkit.fluxcd.io/ssa: {value}}}}}"),
        )
    };
    let map = with_ssa(&config_map("a", "1"), "Merge");
    running.manifests = [map.clone(), with_ssa(&deployment("web", 1), "IfNotPresent")];
    let w = &running.w;
    w.declare(&running.manifests.each_ref().map(String::as_str));
    running.reconcile();
    running.before = running.contents();
    running.migrate("--apply", 0, &[]);
    running.assert_handed_over();
    running.migrate("--revert", 0, &[]);
    running.assert_with_flux();

    running.migrate("--apply", 0, &[]);
    w.declare(&[&merged(&map, "data: {k: null, other: '1'}")]);
    w.settled("app");
    assert_eq!(w.api.object("ConfigMap/a")["data"], json!({"other": "1"}));
    w.api.await_gone("Deployment/web");
}

#[test]
fn a_kustomization_that_someone_has_resumed_is_suspended_again() {
    let running = Running::new(&json!({}));
    running.migrate("--apply", 0, &[]);
    running.w.api.patch("Kustomization/app", json!({"spec": {"suspend": false}}));
    running.reconcile();
    running.migrate("--apply", 0, &["which someone has resumed"]);
    running.assert_handed_over();
    running.w.api.delete("Kustomization/app");
    running.migrate("--apply", 0, &["there is no Kustomization of that name"]);
}

#[test]
fn a_dependency_that_is_not_ready_undoes_the_suspension() {
    let running = Running::new(&json!({"dependsOn": [{"name": "absent"}]}));
    running.migrate("--apply", 1, &["suspending Kustomization", "DependencyNotReady"]);
    running.assert_with_flux();
}

#[test]
fn a_kustomization_that_depends_on_it_is_named_and_never_stranded() {
    let running = Running::new(&json!({}));
    let w = &running.w;
    w.api.apply(&kustomization("later", &json!({"dependsOn": [{"name": "app"}]})));
    running.cli.run("migrate app", 0, &["kind: CueInstance", "these depend on $NS/app: $NS/later"]);
    running.migrate("--apply", 1, &["these depend on $NS/app: $NS/later; migrate them first"]);
    running.assert_with_flux();

    let moved = running.cli.run("migrate later", 0, &["kind: Kustomization"]);
    w.api.apply(&merged(&moved, "spec: {kustomize: {nameSuffix: -later}}"));
    w.api.delete("Kustomization/later");
    running.migrate(
        "--apply",
        0,
        &["depend on the CueInstance instead of Kustomization/$NS/app: $NS/later"],
    );
    // Until that commit, the dependant follows the instance.
    w.declare(&[&config_map("a", "2")]);
    w.ready("later");
}

#[test]
fn an_instance_on_trial_is_neither_approved_by_hand_nor_depended_on() {
    let running = Running::new(&json!({}));
    let w = &running.w;
    assert!(running.interrupt("--apply", 1));
    await_plan(w, "app", "ApprovalRequired");
    running.cli.run("get app", 0, &["waits for the hand-over from its Kustomization"]);
    running.cli.run("approve app --yes", 2, &["is taking over from a Kustomization"]);
    w.api.apply(&kustomization("later", &json!({"dependsOn": [{"name": "app"}]})));
    let later = kit::documents(&running.cli.run("migrate later", 0, &[])).remove(0);
    assert_eq!(later["spec"]["dependsOn"][0]["kind"], "Kustomization");
}

#[test]
fn under_a_parent_the_suspension_lasts_and_both_commits_are_safe() {
    let running = Running::new(&json!({}));
    let w = &running.w;
    w.api.delete("Kustomization/app");
    apply_for_kustomization(
        &w.api,
        "parent",
        &kustomization("app", &json!({"suspend": false, "timeout": "3m"})),
    );
    running.reconcile();
    let advice = "in the files of Kustomization $NS/parent. That will not prune it";
    let committed = running.migrate("--apply", 0, &[advice]);
    running.assert_handed_over();
    let annotations = w.api.object("Kustomization/app")["metadata"]["annotations"].take();
    assert_eq!(annotations["kustomize.toolkit.fluxcd.io/reconcile"], "disabled");
    assert_eq!(kit::documents(&committed)[0]["metadata"]["annotations"], Value::Null);
    assert_eq!(running.cli.run("migrate app", 0, &[]), committed);

    apply_for_kustomization(&w.api, "parent", &committed);
    w.api.delete("Kustomization/app");
    let advice = "in place of CueInstance $NS/app, in the files of Kustomization $NS/parent";
    let restored = running.migrate("--revert", 0, &[advice]);
    assert_eq!(kit::documents(&restored)[0]["spec"]["timeout"], "3m");
    // The parent goes on applying the instance until the commit, and then prunes it.
    apply_for_kustomization(&w.api, "parent", &committed);
    w.remove("app");
    running.assert_with_flux();
}

#[test]
fn a_suspended_kustomization_and_an_instance_of_that_name_are_left_alone() {
    let running = Running::new(&json!({}));
    let w = &running.w;
    w.api.patch("Kustomization/app", json!({"spec": {"suspend": true}}));
    running.migrate("--apply", 1, &["is suspended, and an instance would not be"]);
    w.instance("app", json!({"suspend": true}));
    running.migrate("--apply", 2, &["CueInstance $NS/app exists already"]);
    running.migrate("--revert", 1, &["they differ in spec.kustomize"]);
    assert_eq!(w.api.object("CueInstance/app")["metadata"]["generation"], 1);
    running.cli.run("migrate absent", 2, &["Kustomization $NS/absent not found"]);
}

#[test]
fn files_are_converted_without_a_cluster_and_what_is_lost_is_named() {
    let web = kustomization("web", &json!({"dependsOn": [{"name": "db"}, {"name": "elsewhere"}]}));
    let db = kustomization(
        "db",
        &json!({"decryption": {"provider": "sops", "serviceAccountName": "kms"}}),
    );
    let cli = Checkout::new(&[
        ("web.yaml", &[web, config_map("a", "1")].join("\n---\n")),
        ("db.yaml", &db),
    ]);
    let lost = "db: cannot carry over spec.decryption.serviceAccountName";
    let printed = kit::documents(&cli.run("migrate -f web.yaml -f db.yaml", 1, &[lost]));
    let elsewhere = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "name": "elsewhere"});
    assert_eq!(printed[0]["spec"]["dependsOn"], json!([{"name": "db"}, elsewhere]));
    assert_eq!(printed.len(), 2);
    cli.run("migrate db -f web.yaml -f db.yaml", 1, &["these depend on db: web"]);
    cli.run("migrate -f .", 2, &[". is a folder; name each file"]);
    cli.run("migrate db -f web.yaml", 2, &["the files hold no Flux Kustomization named db"]);
}

#[test]
fn a_resumed_kustomization_deletes_nothing_whatever_its_own_deletion_policy_is() {
    let running = Running::new(&json!({}));
    let w = &running.w;
    let declared = kustomization("app", &json!({"deletionPolicy": "WaitForTermination"}));
    apply_for_kustomization(&w.api, "parent", &declared);
    running.reconcile();
    for _ in 0..2 {
        let printed = running.migrate("--apply", 0, &["That will not prune it"]);
        assert_eq!(kit::documents(&printed)[0]["spec"]["deletionPolicy"], "WaitForTermination");
        w.api.patch("Kustomization/app", json!({"spec": {"suspend": false}}));
        let live = w.api.object("Kustomization/app");
        assert_eq!(live["spec"]["deletionPolicy"], "Orphan");
        assert_eq!(
            live["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/reconcile"],
            "disabled"
        );
    }
    running.migrate("--revert", 0, &[]);
    let live = w.api.object("Kustomization/app");
    assert_eq!(live["spec"]["deletionPolicy"], "WaitForTermination");
    assert!(!live["metadata"]["annotations"].to_string().contains("cue.contrib.flux.io"));
}

#[test]
fn the_advice_names_what_the_commit_would_break_or_reveal() {
    let running = Running::new(&json!({}));
    let w = &running.w;
    let check = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "name": "app"});
    let variables = json!({"substituteFrom": [{"kind": "Secret", "name": "variables"}]});
    let parent = json!({"prune": false, "healthChecks": [check], "postBuild": variables});
    w.api.apply(&kustomization("parent", &parent));
    apply_for_kustomization(&w.api, "parent", &kustomization("app", &json!({})));
    let secret = "Kustomization $NS/parent substitutes values from a Secret";
    running.cli.run("migrate app", 0, &[secret]);
    let health = "in the healthChecks of Kustomization $NS/parent";
    running.migrate("--apply", 0, &[secret, health, "That will not prune it"]);
    w.api.patch("Kustomization/app", json!({"spec": {"namePrefix": "new-"}}));
    running.migrate("--apply", 0, &["differs from the live one in spec.kustomize"]);
}

#[test]
fn a_trial_whose_kustomization_is_gone_has_a_way_out() {
    let running = Running::new(&json!({}));
    assert!(running.interrupt("--apply", 1));
    await_plan(&running.w, "app", "ApprovalRequired");
    running.w.api.delete("Kustomization/app");
    running.migrate("--apply", 2, &["was deleted during the hand-over; --revert creates it anew"]);
    running.migrate("--revert", 0, &[]);
    running.assert_with_flux();
}
