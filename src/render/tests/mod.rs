//! Tests that build with the real `cue`, and the helpers that they share.

mod batches;
mod differential;
mod errors;
mod expressions;
mod files;
mod footprints;
mod inputs;
mod modules;
mod timoni;
mod validation;
mod values;

use serde_json::{Value, json};

use super::*;
use crate::text::Size;

const MODULE: (&str, &str) =
    ("cue.mod/module.cue", "module: \"example.com/app\"\nlanguage: version: \"v0.16.0\"");
/// `out` is a ConfigMap whose data is the package's `d`.
const OUT: &str =
    "package app\nout: {apiVersion: \"v1\", kind: \"ConfigMap\", metadata: name: \"a\", data: d}\n";

impl Options {
    pub fn for_tests() -> Self {
        Self {
            time: Duration::from_mins(2),
            time_setting: "the test",
            memory: Size(2 << 30),
            output: Size(256 << 20),
            registry: "none".into(),
            modules: None,
            sops_vault_addresses: vec![],
            sops_own_identity: false,
            allow_commands: false,
            trusts_source: false,
        }
    }
}

fn spec(fields: &Value) -> Spec {
    let mut spec =
        json!({"interval": "1m", "prune": true, "sourceRef": {"kind": "Bucket", "name": "a"}});
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_str(&spec.to_string()).unwrap()
}

/// Builds, places and validates, with `fields` as the spec. Returns the build and its violations.
fn render(
    files: &[(&str, &str)],
    fields: &Value,
    inputs: &Inputs,
) -> Result<(Build, Vec<String>), String> {
    render_tree(Tree::of(files), fields, inputs)
}

fn render_tree(
    tree: Arc<Tree>,
    fields: &Value,
    inputs: &Inputs,
) -> Result<(Build, Vec<String>), String> {
    let spec = spec(fields);
    let directory = tempfile::tempdir().unwrap();
    let mut tools = Tools::find(directory.path().into(), Options::for_tests())
        .expect("run the tests with `make test`");
    // The jail starts through one of our own programs, and this is none.
    tools.kustomize.iter_mut().for_each(|kustomize| kustomize.is_shim = true);
    let renderer = Renderer { tools: Arc::new(tools) };
    let request =
        Request { tree, spec: &spec, inputs, timeout: Duration::from_mins(2), may_batch: None };
    // One thread is enough, because nothing in a build blocks the runtime.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let result = runtime.block_on(async {
        let mut build = renderer.build(&request, &mut Redactor::default()).await?;
        build.objects = place(build.objects, &spec, |_| None)?;
        let instance = crate::object::ObjectId::new("", "CueInstance", "ns", "app");
        let violations = renderer.validate(&request, &build, &instance).await?;
        Ok((build, violations.iter().map(ToString::to_string).collect()))
    });
    result.map_err(|error: Error| error.to_string())
}

fn names(files: &[(&str, &str)], fields: &Value) -> Vec<String> {
    let (build, _) = render(files, fields, &Inputs::default()).unwrap();
    build.objects.iter().map(|object| object.manifest.id().name.clone()).collect()
}

/// Returns the message of a build that must fail, and checks that it shows nothing that we generated.
fn error(files: &[(&str, &str)], fields: &Value) -> String {
    let error = render(files, fields, &Inputs::default()).err().expect("the build succeeded");
    assert!(
        !error.contains(".tmp") && !error.contains("zz") && !error.contains("generated"),
        "{error}"
    );
    error
}

/// Returns the value of `d` in a package with this source.
fn data(source: &str, inputs: &Inputs) -> Result<Value, String> {
    let (build, _) = render(
        &[MODULE, ("a.cue", &format!("{OUT}{source}"))],
        &json!({"expressions": ["out"]}),
        inputs,
    )?;
    Ok(build.objects[0].manifest.value()["data"].clone())
}

fn setting(name: &str, value: Option<&str>, secret: bool) -> Setting {
    Setting { name: name.into(), value: value.map(Into::into), secret, is_optional: false }
}

fn with_values(values: Value) -> Inputs {
    Inputs { values: vec![Values::Plain(values)], ..Inputs::default() }
}

fn config_map(name: &str) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}).to_string()
}

/// Returns the command for the `cue` that builds use, to run in a directory.
fn cue(directory: &std::path::Path) -> std::process::Command {
    let mut cue = std::process::Command::new("cue");
    cue.current_dir(directory).env("CUE_REGISTRY", "none");
    cue
}

/// Returns the version of that `cue`, such as `0.17.1`.
fn cue_version() -> String {
    kit::RUNTIME.block_on(Tool::find(ToolName::Cue, false).unwrap().version()).unwrap()
}

/// `make test` runs these tests twice, the second time with the oldest `cue` that we support.
fn has_oldest_cue() -> bool {
    cue_version().starts_with("0.16.")
}
