//! Runs `cue`, and turns what it says into the repository's terms.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use serde_json::{Value, json};

use super::{
    Error, Inputs, Renderer, blocking,
    documents::tidy_numbers,
    list_sums,
    program::{GENERATED, Program},
    view::join,
    weight,
};
use crate::{api::Spec, sandbox::Sandbox};

/// What every `cue` process of one build has in common.
pub struct Cue<'a> {
    pub renderer: &'a Renderer,
    pub spec: &'a Spec,
    pub inputs: &'a Inputs,
    pub deadline: Instant,
}

pub struct Answer {
    /// One for each expression that succeeded, package by package.
    pub values: Vec<Value>,
    pub succeeded: bool,
    /// The errors, each with its positions.
    pub complaints: Vec<Complaint>,
}

pub struct Complaint {
    pub text: String,
    /// `file:line:col`, relative to the repository.
    pub positions: Vec<String>,
    /// Whether it points first at CUE that we wrote from the spec.
    pub is_generated: bool,
}

impl std::fmt::Display for Complaint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)?;
        self.positions.iter().try_for_each(|position| write!(f, "\n    {position}"))
    }
}

impl Cue<'_> {
    /// Without expressions, the values are the whole packages.
    pub async fn eval(&self, program: &Program, expressions: &[String]) -> Result<Answer, Error> {
        let (mut answer, mut repaired) = (self.eval_once(program, expressions).await?, None);
        // Each round removes a `+`, and the deadline covers them all.
        while program.module.is_old && !answer.succeeded {
            let program = repaired.get_or_insert_with(|| program.clone());
            if !list_sums::repair(&mut program.view, &answer.complaints) {
                break;
            }
            answer = self.eval_once(program, expressions).await?;
        }
        Ok(answer)
    }

    async fn eval_once(&self, program: &Program, expressions: &[String]) -> Result<Answer, Error> {
        let Renderer { cue, directory, .. } = self.renderer;
        let workspace = blocking(|| program.workspace(directory))?;
        let sandbox = Sandbox::new(cue)
            .args(["eval", "--out=json", "--inject-vars"])
            .args(tags(program))
            .args(expressions.iter().map(|expression| format!("--expression={expression}")))
            .args(program.arguments())
            .directory(&workspace.top.join(&program.view.path))
            .read(&workspace.top)
            // Saves a tenth or more of the time. GOMEMLIMIT still holds a large build down.
            .env("GOGC", "400");
        let (sandbox, cache, _credentials) = self.with_registry(sandbox, program)?;
        let output = self.renderer.run("cue", sandbox, b"", self.deadline).await?;
        blocking(|| {
            weight::check("the build", weight::of_json(&output.stdout))?;
            let values = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
            let mut values = values.collect::<Result<Vec<Value>, _>>().map_err(|error| {
                Error::Invalid(format!(
                    "the build gives a value that no Kubernetes object can hold: {error}"
                ))
            })?;
            values.iter_mut().for_each(tidy_numbers);
            let mut complaints =
                complaints(&output.stderr, &workspace.top, &program.view.path, &cache);
            if !output.status.success() && complaints.is_empty() {
                complaints.push(Complaint {
                    text: format!("cue ended with {}", output.status),
                    positions: vec![],
                    is_generated: false,
                });
            }
            drop(workspace);
            Ok(Answer { values, succeeded: output.status.success(), complaints })
        })
    }

    /// Runs `cue cmd` in the jail. Gives whether it succeeded, what it printed, and its errors.
    pub async fn command(
        &self,
        program: &Program,
        name: &str,
    ) -> Result<(bool, Vec<u8>, Vec<Complaint>), Error> {
        let Renderer { cue, directory, .. } = self.renderer;
        let workspace = blocking(|| program.real_copy(directory))?;
        let (root, working) =
            (workspace.top.join(&program.view.root), workspace.top.join(&program.view.path));
        // This loads every import, those of tool files too, and runs nothing. Its own verdict is of no interest.
        let fetch =
            Sandbox::new(cue).args(["mod", "tidy", "--check"]).directory(&working).read(&root);
        let (fetch, cache, _credentials) = self.with_registry(fetch, program)?;
        if program.module.has_dependencies {
            let output = self.renderer.run("cue", fetch, b"", self.deadline).await?;
            if let error @ Error::Registry(_) = failure(
                program,
                "",
                &complaints(&output.stderr, &workspace.top, &program.view.path, &cache),
            ) {
                return Err(error);
            }
        }
        let temporary = tempfile::tempdir_in(directory)?;
        let jail = Sandbox::jail(cue)?
            .args(["cmd", "--inject-vars"])
            .args(tags(program))
            .args([name])
            .args(program.arguments())
            .directory(&working)
            .write(&root)
            .write(temporary.path())
            .env("TMPDIR", temporary.path())
            .read(&cache)
            .env("CUE_REGISTRY", "none")
            .env("CUE_CACHE_DIR", &cache);
        let output = self.renderer.run("cue", jail, b"", self.deadline).await?;
        Ok((
            output.status.success(),
            output.stdout,
            complaints(&output.stderr, &workspace.top, &program.view.path, &cache),
        ))
    }

    fn with_registry(
        &self,
        sandbox: Sandbox,
        program: &Program,
    ) -> Result<(Sandbox, PathBuf, Option<tempfile::TempDir>), Error> {
        let Renderer { directory, options, .. } = self.renderer;
        if !program.module.has_dependencies {
            let nowhere = directory.join("none");
            return Ok((
                sandbox.env("CUE_REGISTRY", "none").env("CUE_CACHE_DIR", &nowhere),
                nowhere,
                None,
            ));
        }
        let own = self.spec.registry.as_ref().and_then(|registry| registry.config.as_deref());
        if own.is_some_and(|config| config.starts_with("file:")) {
            return Err(Error::Invalid(
                "spec.registry.config may not name a file; use inline: instead".into(),
            ));
        }
        let config = own.unwrap_or(&options.registry);
        // Only `auths`, since the other settings of such a file can name programs to run.
        let auths = match &self.inputs.registry_credentials {
            Some(text) => serde_json::from_slice::<Value>(text)
                .ok()
                .and_then(|mut file| file.get_mut("auths").map(Value::take)),
            None => Some(json!({})),
        };
        let auths = auths.ok_or_else(|| {
            Error::Invalid(
                "spec.registry.secretRef: .dockerconfigjson is not JSON with \"auths\"".into(),
            )
        })?;
        // A warm cache serves private modules without asking, so it is kept apart by who may ask.
        let key = blake3::hash(json!([self.inputs.tenant, config, auths]).to_string().as_bytes());
        let cache =
            options.modules.clone().unwrap_or(directory.join("modules")).join(&key.to_hex()[..32]);
        fs::create_dir_all(&cache)?;
        let credentials = tempfile::tempdir_in(directory)?;
        fs::write(credentials.path().join("config.json"), json!({"auths": auths}).to_string())?;
        let mut sandbox = sandbox
            .env("CUE_REGISTRY", config)
            .env("CUE_CACHE_DIR", &cache)
            .env("CUE_CONFIG_DIR", credentials.path())
            .env("DOCKER_CONFIG", credentials.path())
            .read(credentials.path())
            .write(&cache)
            .network();
        if let Some(file) = config.strip_prefix("file:") {
            sandbox = sandbox.read(Path::new(file));
        }
        Ok((sandbox, cache, Some(credentials)))
    }
}

fn tags(program: &Program) -> impl Iterator<Item = String> {
    program.tags.iter().map(|(name, value)| {
        value
            .as_ref()
            .map_or_else(|| format!("--inject={name}"), |value| format!("--inject={name}={value}"))
    })
}

fn complaints(stderr: &str, top: &Path, working: &Path, cache: &Path) -> Vec<Complaint> {
    let modules = cache.join("mod/extract");
    let relative = |text: &str| {
        let without = |text: &str, path: &Path| text.replace(&format!("{}/", path.display()), "");
        without(&without(&without(text, &modules), cache), top)
            .replace(&*top.to_string_lossy(), ".")
    };
    let mut complaints: Vec<Complaint> = Vec::new();
    let mut is_first = false;
    for line in stderr.lines().filter(|line| !line.starts_with("// ") && !line.trim().is_empty()) {
        let (Some(position), Some(last)) = (line.strip_prefix("    "), complaints.last_mut())
        else {
            let text = relative(line.trim_end_matches(':'));
            complaints.push(Complaint { text, positions: Vec::new(), is_generated: false });
            is_first = true;
            continue;
        };
        let is_generated = position.contains(GENERATED) || position.starts_with("--expression");
        last.is_generated |= std::mem::take(&mut is_first) && is_generated;
        let absolute = join(&top.join(working), position).filter(|_| position.starts_with('.'));
        let position = match absolute {
            _ if position.contains(&format!("{GENERATED}values.")) => {
                "(the instance's values)".to_owned()
            }
            _ if is_generated => continue,
            Some(path) => relative(&path.to_string_lossy()),
            None => relative(position),
        };
        if !last.positions.contains(&position) {
            last.positions.push(position);
        }
    }
    complaints
}

/// The error for a failed run, with advice where CUE's own words do not lead to the cure.
pub fn failure<'a>(
    program: &Program,
    context: &str,
    complaints: impl IntoIterator<Item = &'a Complaint>,
) -> Error {
    let mut lines: Vec<_> = complaints.into_iter().map(ToString::to_string).collect();
    lines.dedup();
    let text = format!("{context}{}", lines.join("\n"));
    let says = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
    if program.module.has_dependencies
        && says(&["cannot fetch", "cannot do HTTP request", "cannot expand module graph"])
    {
        Error::Registry(text)
    } else if says(&[
        "cannot find package",
        "cannot find module",
        "no such file",
        "no matches for glob",
    ]) {
        Error::Missing(text)
    } else if says(&["no tag for", "not used in any file"]) {
        Error::Invalid(format!("{text}\nremove it from spec.tags, or declare it with @tag or @if"))
    } else if says(&["is too new"]) {
        Error::Invalid(format!(
            "{text}\nlower language.version in cue.mod/module.cue, or use a newer cue"
        ))
    } else if says(&["tag variable"]) {
        Error::Invalid(format!("{text}\nset it in spec.tagVars"))
    } else if let Some(link) =
        program.view.tree.links().iter().find(|link| {
            program.module.contains(link) && link.extension().is_some_and(|e| e == "cue")
        })
    {
        Error::Invalid(format!(
            "{text}\nnote: {} is a symlink, and artifacts leave those out",
            link.display()
        ))
    } else {
        Error::Invalid(text)
    }
}
