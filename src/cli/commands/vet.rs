//! `flux-cue vet`: builds a directory and reports its policy violations, for people and for CI.
//!
//! Whatever the output format, secrets are redacted before a finding is made.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::{
    api::Mode,
    cli::{
        Answer, Result,
        args::{Global, Vet, VetFormat},
        builder::Builder,
        input::policies::Policies,
        kube::Kube,
        term::{self, BAD, BOLD, FAINT, ODD, paint, plain},
    },
    object::ObjectId,
    policy::PolicyViolation,
    redact::Redactor,
    render::{Origin, Violation},
    runtime::Scratch,
};

pub async fn run(global: &Global, args: &Vet, scratch: &Scratch) -> Result {
    let kube = if args.build_args.from_cluster || args.cluster_policies {
        Some(Kube::connect(global).await?)
    } else {
        None
    };
    let (mut builder, mut request) =
        Builder::standalone(global, &args.build_args, kube.as_ref(), scratch).await?;
    match (&args.policies, &kube) {
        (Some(folder), _) => {
            builder.policies = Policies::from_folder(folder, &builder.renderer).await?;
        }
        (None, Some(kube)) if args.cluster_policies => {
            builder.policies = Policies::from_cluster(kube, &builder.renderer, scratch).await?;
        }
        _ => {}
    }
    let owner = request.name.clone();
    let built = builder.run(&mut request, &args.directory, &owner).await?;
    if request.spec.validate.is_none() && !builder.policies.are_given() {
        return Err("there is no policy to judge by; \
                    set spec.validate, --schema, --policies or --cluster-policies"
            .into());
    }
    let violations = &built.validation.violations;
    let findings = violations
        .iter()
        .map(|violation| Finding::new(violation, &built.origins, &builder.secrets))
        .collect::<Result<Vec<_>>>()?;
    let objects = built.origins.len();
    print(&findings, objects, args)?;
    Ok(summarize(&findings, objects))
}

fn print(findings: &[Finding], objects: usize, args: &Vet) -> Result<()> {
    match args.output {
        VetFormat::Text => {
            for finding in findings {
                term::show(&finding.to_text())?;
            }
        }
        VetFormat::Github => {
            for finding in findings {
                term::data(&finding.to_annotation(&args.directory))?;
            }
        }
        VetFormat::Json => {
            let violations: Vec<_> = findings.iter().map(Finding::to_json).collect();
            term::data(&format!("{:#}\n", json!({"objects": objects, "violations": violations})))?;
        }
    }
    Ok(())
}

/// Prints the last line. A violation in `Ignore` mode has been shown, but does not count.
fn summarize(findings: &[Finding], objects: usize) -> Answer {
    let plural = |count| if count == 1 { "" } else { "s" };
    let objects = format!("{objects} object{}", plural(objects));
    match findings.iter().filter(|finding| finding.mode != Mode::Ignore).count() {
        0 => {
            term::done(&format!("no violation in {objects}"));
            Answer::Yes
        }
        count => {
            term::fail(&format!("{count} violation{} in {objects}", plural(count)));
            Answer::No
        }
    }
}

/// A violation that is ready to be shown.
struct Finding<'a> {
    /// Its field and its reason are redacted.
    violation: Violation,
    origin: Option<&'a Origin>,
    /// The name of the CuePolicy, or `None` for the instance's own `spec.validate`.
    policy: Option<&'a str>,
    mode: Mode,
}

impl<'a> Finding<'a> {
    /// Fails for a policy that could not be evaluated, which CI must not take for a pass.
    fn new(
        found: &'a PolicyViolation,
        origins: &'a BTreeMap<ObjectId, Origin>,
        secrets: &Redactor,
    ) -> Result<Self> {
        let Ok(violation) = &found.violation else {
            return Err(secrets.redact(&found.to_string()).into());
        };
        Ok(Self {
            violation: Violation {
                field: secrets.redact(&violation.field),
                reason: secrets.redact(&violation.reason),
                ..violation.clone()
            },
            origin: origins.get(&violation.id),
            policy: found.policy.as_deref(),
            mode: found.mode,
        })
    }

    fn to_json(&self) -> Value {
        json!({
            "object": self.violation.id.to_string(),
            "field": self.violation.field,
            "reason": self.violation.reason,
            "source": self.origin.map(ToString::to_string),
            "rule": self.violation.position,
            "policy": self.policy,
            "mode": self.mode,
        })
    }

    fn to_text(&self) -> String {
        let style = if matches!(self.mode, Mode::Fail | Mode::Drop) { BAD } else { ODD };
        format!(
            "{}: {}: {} {}",
            paint(BOLD, &self.origin.map(ToString::to_string).unwrap_or_default()),
            paint(style, &self.violation.id.to_string()),
            plain(&self.problem()),
            paint(FAINT, &format!("({})", self.rule()))
        )
    }

    /// Returns a workflow command for GitHub Actions. `directory` is the top of the source.
    fn to_annotation(&self, directory: &Path) -> String {
        let level = if self.mode == Mode::Ignore { "notice" } else { "error" };
        let location = self.location(directory).map(|(file, line)| {
            let file = file.strip_prefix(".").unwrap_or(&file);
            format!("file={},line={line},", escape_property(&file.to_string_lossy()))
        });
        format!(
            "::{level} {}title={}::{}\n",
            location.unwrap_or_default(),
            escape_property(&self.violation.id.to_string()),
            escape_data(&format!("{} ({})", self.problem(), self.rule()))
        )
    }

    /// Returns the object's file and line. An object from CUE has none, so the rule's are used
    /// instead, unless the rule is a CuePolicy's and so lies in another source.
    fn location(&self, directory: &Path) -> Option<(PathBuf, usize)> {
        let object = self.origin.and_then(Origin::file_and_line);
        let rule = self.violation.file_and_line().filter(|_| self.policy.is_none());
        let mut candidates =
            object.into_iter().chain(rule).map(|(file, line)| (directory.join(file), line));
        candidates.find(|(file, _)| file.is_file())
    }

    fn problem(&self) -> String {
        let parts = [&*self.violation.field, &*self.violation.reason];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
    }

    /// Says which rule was broken, and in which mode.
    fn rule(&self) -> String {
        let policy = self.policy.map(|name| format!("CuePolicy {name}"));
        let parts = [policy, self.violation.position.clone(), Some(self.mode.to_string())];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

fn escape_data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_data(text).replace(':', "%3A").replace(',', "%2C")
}
