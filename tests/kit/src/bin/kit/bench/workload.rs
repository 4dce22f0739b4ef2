//! The repositories that the benchmark deploys.

use std::{fs, process::Command};

use kit::merge;
use serde_json::{Value, json};

/// The resources of an app's objects, as the audit log names them.
pub const RESOURCES: [&str; 4] = ["serviceaccounts", "services", "deployments", "ingresses"];

pub type Files = Vec<(String, String)>;

/// How a repository declares its apps. Each app has the same four objects in all of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// Each app has a folder of CUE.
    Folders,
    /// The same, and every other revision gives each app one more object.
    Changing,
    /// One package declares the app that a tag names.
    Tags,
    /// Each app has a folder, and a library that checks its objects against large generated schemas.
    Library,
    /// Each app has a kustomize overlay of one base.
    Overlays,
}

impl Layout {
    pub fn title(self, count: usize) -> String {
        let how = match self {
            Self::Folders => "a folder each",
            Self::Changing => "each gains or loses an object",
            Self::Tags => "one package with tags",
            Self::Library => "a module with large schemas",
            Self::Overlays => "kustomize overlays",
        };
        format!("{count} apps, {how}")
    }

    /// `version` changes every object.
    pub fn files(self, count: usize, version: usize) -> Files {
        let each_app = (0..count).map(|index| self.file_of(index, version));
        match self {
            Self::Folders | Self::Changing => each_app.chain([module_file()]).collect(),
            Self::Tags => tagged(version),
            Self::Library => each_app.chain(library()).collect(),
            Self::Overlays => each_app.chain(kustomized("base", "app", version)).collect(),
        }
    }

    /// Returns the file that is the app's own.
    pub fn file_of(self, index: usize, version: usize) -> (String, String) {
        let name = format!("app-{index}");
        let mut objects = objects(&name, version).to_vec();
        if self == Self::Changing && version.is_multiple_of(2) {
            objects.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "default"}}));
        }
        let (file, text) = match self {
            Self::Overlays => {
                ("kustomization.yaml", format!("resources: [../../base]\nnameSuffix: '-{index}'"))
            }
            Self::Library => (
                "app.cue",
                format!(
                    "package app\nimport \"example.com/app/lib\"\nout: lib.#Objects & {}",
                    json!(objects)
                ),
            ),
            _ => ("app.cue", format!("package app\nout: {}", json!(objects))),
        };
        (format!("apps/{name}/{file}"), text)
    }

    /// Returns the fields by which a CueInstance finds the app.
    pub fn spec(self, index: usize) -> Value {
        let path = format!("apps/app-{index}");
        match self {
            Self::Tags => {
                json!({"expressions": ["out"], "tags": [{"name": "name", "value": format!("app-{index}")}]})
            }
            Self::Overlays => json!({"path": path, "kustomize": {"path": "."}}),
            _ => json!({"path": path, "expressions": ["out"]}),
        }
    }

    /// Returns the command that prints the app's objects.
    pub fn export(self, index: usize) -> Command {
        let path = format!("./apps/app-{index}");
        let mut command = Command::new(if self == Self::Overlays { "kustomize" } else { "cue" });
        match self {
            Self::Overlays => command.args(["build", &path]),
            Self::Tags => command.args(["export", "-e", "out", "-t", &format!("name=app-{index}")]),
            _ => command.args(["export", "-e", "out", &format!("{path}:app")]),
        };
        command
    }

    /// Returns the same objects as YAML, laid out alike.
    pub fn files_for_flux(self, count: usize, version: usize) -> Files {
        let folder =
            |index| kustomized(&format!("apps/app-{index}"), &format!("app-{index}"), version);
        match self {
            Self::Tags => kustomized(".", "app", version).into(),
            Self::Overlays => self.files(count, version),
            _ => (0..count).flat_map(folder).collect(),
        }
    }

    /// Returns the fields by which a Kustomization finds the app.
    pub fn spec_for_flux(self, index: usize) -> Value {
        match self {
            Self::Tags => json!({"nameSuffix": format!("-{index}")}),
            _ => json!({"path": format!("apps/app-{index}")}),
        }
    }
}

/// Returns the objects of one app in Flux's own benchmark. `version` changes every object.
fn objects(name: &str, version: usize) -> [Value; RESOURCES.len()] {
    let object = |api_version: &str, kind: &str, rest: Value| {
        let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "default", "labels": {"version": format!("v{version}")}}});
        merge(&mut object, &rest);
        object
    };
    let container = json!({"name": "app", "image": format!("app:{version}"), "ports": [{"name": "http", "containerPort": 8080}], "resources": {"limits": {"memory": "64Mi"}}});
    let pods = json!({"metadata": {"labels": {"app": "app"}}, "spec": {"serviceAccountName": name, "containers": [container]}});
    [
        object("v1", "ServiceAccount", json!({})),
        object(
            "v1",
            "Service",
            json!({"spec": {"selector": {"app": "app"}, "ports": [{"port": 80, "targetPort": "http", "protocol": "TCP"}]}}),
        ),
        object(
            "apps/v1",
            "Deployment",
            json!({"spec": {"selector": {"matchLabels": {"app": "app"}}, "template": pods}}),
        ),
        object(
            "networking.k8s.io/v1",
            "Ingress",
            json!({"spec": {"defaultBackend": {"service": {"name": name, "port": {"number": 80}}}}}),
        ),
    ]
}

fn module_file() -> (String, String) {
    (
        "cue.mod/module.cue".into(),
        "module: \"example.com/app\"\nlanguage: version: \"v0.16.0\"".into(),
    )
}

pub fn module(body: &str) -> Files {
    vec![module_file(), ("app.cue".into(), format!("package app\n{body}"))]
}

fn kustomized(folder: &str, name: &str, version: usize) -> [(String, String); 2] {
    let manifests = objects(name, version).map(|it| serde_saphyr::to_string(&it).unwrap());
    [
        (format!("{folder}/app.yaml"), manifests.join("---\n")),
        (format!("{folder}/kustomization.yaml"), "resources: [app.yaml]".into()),
    ]
}

/// Returns a library that imports so much generated CUE that a build takes about a second.
fn library() -> Files {
    const FILES: usize = 200;
    const DEFINITIONS: usize = 50;
    const FIELDS: usize = 20;
    let definition = |number: usize| {
        let fields = (0..FIELDS).map(|field| match field % 4 {
            0 => format!(
                "\t// A comment, as every generated field has one.\n\tfield{field}?: string"
            ),
            1 => format!("\tfield{field}?: null | int & >=0"),
            2 => format!("\tfield{field}?: {{[string]: string}}"),
            _ => format!("\tfield{field}?: [...#Type{}]", number / 2),
        });
        format!("#Type{number}: {{\n{}\n\t...\n}}\n", fields.collect::<Vec<_>>().join("\n"))
    };
    let schemas = (0..FILES).map(|file| {
        let definitions = (file * DEFINITIONS..(file + 1) * DEFINITIONS).map(definition);
        let text = format!("package api\n{}", definitions.collect::<String>());
        (format!("cue.mod/gen/example.org/api/types{file}.cue"), text)
    });
    let library = "package lib\nimport \"example.org/api\"\n#Objects: [...api.#Type1999]";
    schemas.chain([module_file(), ("lib/lib.cue".into(), library.into())]).collect()
}

/// Returns generated packages that nothing imports.
pub fn unused_schemas(count: usize) -> impl Iterator<Item = (String, String)> {
    let file = |it: usize| format!("cue.mod/gen/example.org/unused{}/{it}.cue", it / 50);
    (0..count).map(move |it| (file(it), "package unused".into()))
}

/// Returns a module that declares one app, which the tag `name` names.
fn tagged(version: usize) -> Files {
    module(&format!(
        "_name: string @tag(name)\nout: {}",
        json!(objects("NAME", version)).to_string().replace("\"NAME\"", "_name")
    ))
}

/// Writes the files to a directory, for a plain `cue export`.
pub fn write(files: &[(String, String)]) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = directory.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    directory
}

/// Returns a module that declares `count` copies of an app's Deployment.
pub fn deployments(count: usize, version: usize) -> Files {
    let [_, _, deployment, _] = objects("NAME", version);
    let object = deployment.to_string().replace("\"NAME\"", r#""app-\(i)""#);
    module(&format!(
        "import \"list\"\nout: [for i in list.Range(0, {count}, 1) {{{object}}}]\n#Policy: {{metadata: {{labels!: version!: =~\"^v\", ...}}, ...}}"
    ))
}
