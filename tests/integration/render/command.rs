//! `spec.command`, and the jail that it runs in.

use crate::support::*;

fn tool(import: &str, tasks: &str) -> String {
    format!(
        "package app\nimport \"tool/cli\"\n{import}\ncommand: dump: {{{tasks}}}\n_print: cli.Print"
    )
}

/// Publishes a command that prints a ConfigMap made of a value, a tag and a file that it then overwrites.
fn publish_dump(w: &World) {
    let data = r#"package app
        object: {apiVersion: "v1", kind: "ConfigMap", metadata: name: values.name}
        #Policy: {data: {k: !="bad", ...}, ...}"#;
    let tasks = r#"_t: string, read: file.Read & {filename: "note.txt", contents: string}
        write: file.Create & {filename: "note.txt", contents: "overwritten", $after: read}
        print: cli.Print & {text: json.Marshal(object & {data: {k: _tag, note: read.contents}})}"#;
    let source =
        tool("import \"tool/file\"\nimport \"encoding/json\"", tasks) + "\n_tag: string @tag(t)";
    w.publish(&[
        ("a.cue", data),
        ("dump_tool.cue", &source),
        ("note.txt", "read"),
        ("stray.yaml", &config_map("stray", "1")),
    ]);
}

fn dump_spec(name: &str, tag: &str) -> Value {
    json!({"command": "dump", "values": {"name": name}, "tags": [{"name": "t", "value": tag}], "validate": {"schema": "#Policy", "type": "cue", "mode": "Fail"}})
}

#[test]
fn commands_are_off_until_the_operator_allows_them() {
    let mut w = world();
    publish_dump(&w);
    w.instance("app", dump_spec("a", "1"));
    w.failed("app", "BuildFailed", "--allow-commands");
    w.restart_with(&["--allow-commands"]);
    w.ready("app");
}

#[test]
fn what_a_command_prints_is_validated() {
    let w = world_with(&["--allow-commands"]);
    publish_dump(&w);
    w.instance("app", dump_spec("b", "bad"));
    w.failed("app", "ValidationFailed", "data.k");
}

#[test]
fn each_run_of_a_command_gets_the_current_inputs_and_a_fresh_copy_of_the_files() {
    let w = world_with(&["--allow-commands"]);
    publish_dump(&w);
    for (name, tag) in [("a", "1"), ("b", "2")] {
        w.instance("app", dump_spec(name, tag));
        w.ready("app");
    }
    assert_eq!(w.api.names("ConfigMap"), ["b"]);
    assert_eq!(w.api.object("ConfigMap/b")["data"], json!({"k": "2", "note": "read"}));
}

#[test]
fn a_command_reaches_nothing_outside_and_its_failure_prunes_nothing() {
    let w = world_with(&["--allow-commands"]);
    let directory = tempfile::tempdir().unwrap();
    let private = directory.path().join("private");
    let marker = directory.path().join("marker");
    std::fs::write(&private, "private").unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let print = |text: &str| format!("print: cli.Print & {{text: {}}}", json!(text));
    let publish = |import: &str, tasks: &str| {
        w.publish(&[("app/x_tool.cue", &tool(import, tasks)), ("beside.txt", "private")]);
    };
    publish("", &print(&config_map("a", "1")));
    w.instance("app", json!({"root": "app", "command": "dump"}));
    w.ready("app");
    let exec = "import \"tool/exec\"";
    let file = "import \"tool/file\"";
    let http = "import \"tool/http\"";
    let cue = kit::run(std::process::Command::new("sh").args(["-c", "command -v cue"]), "");
    for (import, task, cause) in [
        (exec, format!("t: exec.Run & {{cmd: [\"/bin/touch\", {marker:?}]}}"), "not permitted"),
        (exec, format!("t: exec.Run & {{cmd: [{:?}, \"version\"]}}", cue.trim()), "not permitted"),
        (
            http,
            format!("t: http.Get & {{url: \"http://{}\"}}", listener.local_addr().unwrap()),
            "socket: operation not permitted",
        ),
        (file, format!("t: file.Read & {{filename: {private:?}}}"), "permission denied"),
        (file, "t: file.Read & {filename: \"../beside.txt\"}".to_owned(), "no such file"),
        (
            file,
            format!("t: file.Create & {{filename: {marker:?}, contents: \"\"}}"),
            "permission denied",
        ),
        (file, format!("t: file.RemoveAll & {{path: {private:?}}}"), "permission denied"),
        ("", print("Deploying..."), "not a Kubernetes object"),
        (
            "",
            print(&format!("{}\n---\nstatus: done", config_map("b", "1"))),
            "apiVersion is missing",
        ),
        ("", print(""), "spec.allowEmpty"),
    ] {
        publish(import, &task);
        w.await_instance("app", |it| {
            it["status"]["lastAttemptedRevision"] == w.revision()
                && condition(it, "Ready")["status"] == "False"
        });
        w.failed("app", "BuildFailed", cause);
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
    assert!(!marker.exists());
    assert!(private.exists());
    assert_eq!(w.api.names("ConfigMap"), ["a"]);
}
