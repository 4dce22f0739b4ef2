//! `flux-cue migrate`. The test does the work of kustomize-controller.

use std::{
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use crate::support::*;

const OBJECTS: [&str; 2] = ["ConfigMap/a", "Deployment/web"];

/// A Kustomization `app` that has applied a ConfigMap and a Deployment.
struct Running {
    w: World<'static>,
    cli: Checkout,
    manifests: [String; 2],
    before: Vec<Value>,
}

impl Running {
    fn new(fields: &Value) -> Self {
        let w = world();
        let manifests = [config_map("a", "1"), deployment("web", 1)];
        w.declare(&manifests.each_ref().map(String::as_str));
        w.api.apply(&kustomization("app", fields));
        let mut running = Self { cli: Checkout::of(&w, &[]), w, manifests, before: Vec::new() };
        running.reconcile();
        running.before = running.contents();
        running
    }

    fn reconcile(&self) {
        reconcile_kustomization(&self.w.api, "app", &self.manifests.each_ref().map(String::as_str));
    }

    /// The Deployment's generation would show any change to its spec, even one that was undone.
    fn contents(&self) -> Vec<Value> {
        let content =
            |it: Value| json!([it["metadata"]["uid"], it["metadata"]["generation"], it["data"]]);
        OBJECTS.map(|object| content(self.w.api.object(object))).into()
    }

    /// Answers each request to reconcile the Kustomization for as long as `work` lasts.
    fn while_serving<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        std::thread::scope(|scope| {
            let work = scope.spawn(work);
            until("the command to end", || {
                let is_asked = |it: Value| {
                    it["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"]
                        != it["status"]["lastHandledReconcileAt"]
                };
                if self.w.api.get("Kustomization/app").is_some_and(is_asked) {
                    self.reconcile();
                }
                work.is_finished()
            });
            work.join().unwrap()
        })
    }

    fn migrate(&self, flag: &str, code: i32, parts: &[&str]) -> String {
        self.while_serving(|| self.cli.run(&format!("migrate app {flag}"), code, parts))
    }

    /// Kills the command when it has made so many writes. Returns false if it ends before that.
    fn interrupt(&self, flag: &str, mut writes: usize) -> bool {
        let proxy = kit::Proxy::start(self.w.plane);
        let is_stuck = Arc::new(AtomicBool::new(false));
        let stuck = Arc::clone(&is_stuck);
        proxy.spoil(move |request| {
            if request.is_write() {
                stuck.fetch_or(writes == 0, Relaxed);
                writes = writes.saturating_sub(1);
            }
            stuck.load(Relaxed).then_some(Fault::Hang)
        });
        let mut kubeconfig = self.w.plane.kubeconfig(&self.w.plane.admin_token);
        kubeconfig["clusters"][0]["cluster"] = json!({"server": proxy.url});
        self.cli.write(&[("proxied", &kubeconfig.to_string())]);
        let mut command = self.cli.command(&format!("migrate app {flag} --kubeconfig proxied"));
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        self.while_serving(|| {
            until("the write", || is_stuck.load(Relaxed) || child.try_wait().unwrap().is_some());
        });
        child.kill().unwrap();
        child.wait().unwrap();
        is_stuck.load(Relaxed)
    }

    #[track_caller]
    fn assert_applied_by(&self, manager: &str) {
        assert_eq!(self.contents(), self.before);
        for object in OBJECTS {
            assert_eq!(managers(&self.w, object), [manager]);
            assert_eq!(
                self.w.api.object(object)["metadata"]["labels"].as_object().unwrap().len(),
                2
            );
        }
    }

    #[track_caller]
    fn assert_handed_over(&self) {
        self.assert_applied_by("cue-controller");
        let spec = self.w.api.object("Kustomization/app")["spec"].take();
        assert_eq!((&spec["suspend"], &spec["deletionPolicy"]), (&json!(true), &json!("Orphan")));
        let spec = self.w.ready("app")["spec"].take();
        assert!(spec["approval"].is_null() && spec["deletionPolicy"].is_null(), "{spec}");
    }

    #[track_caller]
    fn assert_with_flux(&self) {
        self.assert_applied_by("kustomize-controller");
        let spec = self.w.api.object("Kustomization/app")["spec"].take();
        assert!(spec["suspend"] != true && spec["deletionPolicy"].is_null(), "{spec}");
        assert_eq!(self.w.api.get("CueInstance/app"), None);
    }
}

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
fn going_back_hides_a_restart_from_flux_and_survives_a_commit_on_its_way() {
    let running = Running::new(&json!({}));
    let w = &running.w;
    let fields = json!({"postBuild": {"substitute": {"later": "${not_for_the_parent}"}}});
    apply_for_kustomization(&w.api, "parent", &kustomization("app", &fields));
    running.migrate("--apply", 0, &["kustomize.toolkit.fluxcd.io/substitute: disabled"]);
    kit::run(
        w.plane.kubectl().args(["-n", &w.api.namespace, "rollout", "restart", "deploy/web"]),
        "",
    );
    running.migrate("--revert", 0, &["kustomize.toolkit.fluxcd.io/prune-`"]);
    assert_eq!(managers(w, "Deployment/web"), ["flux-client-side-apply", "kustomize-controller"]);
    let annotations = || w.api.object("Kustomization/app")["metadata"]["annotations"].take();
    assert_eq!(annotations()["kustomize.toolkit.fluxcd.io/prune"], "disabled");
    assert!(!running.migrate("--apply", 0, &[]).contains("/prune"));
    assert_eq!(annotations()["kustomize.toolkit.fluxcd.io/prune"], Value::Null);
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
fn reverting_the_commit_alone_deletes_nothing() {
    let running = Running::new(&json!({}));
    let w = &running.w;
    running.migrate("--apply", 0, &[]);
    w.api.delete("Kustomization/app");
    w.api.apply(&kustomization("app", &json!({})));
    w.remove("app");
    running.assert_with_flux();
}

#[test]
fn deleting_the_instance_while_the_kustomization_is_still_suspended_deletes_nothing() {
    let running = Running::new(&json!({}));
    running.migrate("--apply", 0, &[]);
    running.w.remove("app");
    running.assert_applied_by("kustomize-controller");
    running.migrate("--revert", 0, &[]);
    running.assert_with_flux();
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
fn going_back_is_refused_where_the_kustomization_would_apply_something_else() {
    let running = Running::new(&json!({}));
    let w = &running.w;
    running.migrate("--apply", 0, &[]);
    let keep = json!({"metadata": {"annotations": {"cue.contrib.flux.io/prune": "disabled"}}});
    w.api.patch("Deployment/web", keep);
    running.migrate("--revert", 1, &["Deployment/$NS/web (cue.contrib.flux.io/prune); give them"]);
    w.api.patch("CueInstance/app", json!({"spec": {"approval": {"required": "Always"}}}));
    w.declare(&[&config_map("a", "2")]);
    await_plan(w, "app", "ApprovalRequired");
    running.migrate("--revert", 1, &["holds back (ApprovalRequired)"]);
    w.api.patch("CueInstance/app", json!({"spec": {"kustomize": {"namePrefix": "new-"}}}));
    running.migrate("--revert", 1, &["they differ in spec.kustomize"]);
    assert_eq!(managers(w, "ConfigMap/a"), ["cue-controller"]);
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
