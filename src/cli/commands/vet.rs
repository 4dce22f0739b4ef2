//! `flux-cue vet`.

use std::path::Path;

use serde_json::{Value, json};

use crate::{
    api::Mode,
    cli::{
        Answer, Result,
        args::{Global, Vet, VetFormat},
        input::policies::Policies,
        kube::{Kube, text},
        pipeline::Pipeline,
        term::{self, BAD, BOLD, FAINT, ODD, paint, plain},
    },
    render::Origin,
    runtime::Scratch,
};

pub async fn run(global: &Global, args: &Vet, scratch: &Scratch) -> Result {
    let kube = if args.build_args.from_cluster || args.cluster_policies {
        Some(Kube::connect(global).await?)
    } else {
        None
    };
    let (mut pipeline, mut request) =
        Pipeline::standalone(global, &args.build_args, kube.as_ref(), scratch)?;
    match (&args.policies, &kube) {
        (Some(folder), _) => {
            pipeline.policies = Policies::from_folder(folder, &pipeline.renderer).await?;
        }
        (None, Some(kube)) if args.cluster_policies => {
            pipeline.policies = Policies::from_cluster(kube, &pipeline.renderer, scratch).await?;
        }
        _ => {}
    }
    let owner = request.name.clone();
    let outcome = pipeline.run(&mut request, &args.directory, &owner).await?;
    let breaches = outcome.breaches.ok_or("there is no policy to judge by; set spec.validate, --schema, --policies or --cluster-policies")?;
    let mut findings = Vec::new();
    let mut origins = Vec::new();
    for breach in &breaches {
        let violation =
            breach.violation.as_ref().map_err(|_| pipeline.secrets.redact(&breach.to_string()))?;
        origins.push(outcome.origins.get(&violation.id));
        findings.push(json!({
            "object": violation.id.to_string(),
            "field": pipeline.secrets.redact(&violation.field),
            "reason": pipeline.secrets.redact(&violation.reason),
            "source": outcome.origins.get(&violation.id).map(ToString::to_string),
            "rule": violation.position,
            "policy": breach.policy,
            "mode": breach.mode,
        }));
    }
    match args.output {
        VetFormat::Json => term::data(&format!(
            "{:#}\n",
            json!({"objects": outcome.origins.len(), "violations": findings})
        ))?,
        VetFormat::Text => {
            findings.iter().try_for_each(|finding| term::show(&describe(finding)))?;
        }
        VetFormat::Github => {
            for (finding, origin) in findings.iter().zip(origins) {
                term::data(&annotation(finding, origin, &args.directory))?;
            }
        }
    }
    let (count, objects) = (
        breaches.iter().filter(|breach| breach.mode != Mode::Ignore).count(),
        outcome.origins.len(),
    );
    let plural = |count| if count == 1 { "" } else { "s" };
    if count == 0 {
        term::done(&format!("no violation in {objects} object{}", plural(objects)));
        return Ok(Answer::Yes);
    }
    term::fail(&format!(
        "{count} violation{} in {objects} object{}",
        plural(count),
        plural(objects)
    ));
    Ok(Answer::No)
}

fn sentence(finding: &Value) -> String {
    [&finding["field"], &finding["reason"]]
        .map(text)
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(": ")
}

fn judge(finding: &Value) -> String {
    let policy = finding["policy"].as_str().map(|name| format!("CuePolicy {name}"));
    policy
        .as_deref()
        .into_iter()
        .chain(finding["rule"].as_str())
        .chain(finding["mode"].as_str())
        .collect::<Vec<_>>()
        .join(", ")
}

fn describe(finding: &Value) -> String {
    let style = if matches!(text(&finding["mode"]), "Fail" | "Drop") { BAD } else { ODD };
    let (source, object) =
        (paint(BOLD, text(&finding["source"])), paint(style, text(&finding["object"])));
    format!(
        "{source}: {object}: {} {}",
        plain(&sentence(finding)),
        paint(FAINT, &format!("({})", judge(finding)))
    )
}

/// It points at the object's file if it has one, and else at the rule, if that is in this source.
fn annotation(finding: &Value, origin: Option<&Origin>, directory: &Path) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let rule = finding["rule"].as_str().filter(|_| finding["policy"].is_null()).and_then(|rule| {
        let (file, line) = rule.rsplit_once(':')?.0.rsplit_once(':')?;
        Some((Path::new(file), line.parse().ok()?))
    });
    let place =
        origin.and_then(Origin::file_and_line).into_iter().chain(rule).find_map(|(file, line)| {
            let file = directory.join(file);
            file.is_file().then(|| {
                format!(
                    "file={},line={line},",
                    property(&file.strip_prefix(".").unwrap_or(&file).to_string_lossy())
                )
            })
        });
    let level = if finding["mode"] == "Ignore" { "notice" } else { "error" };
    format!(
        "::{level} {}title={}::{}\n",
        place.unwrap_or_default(),
        property(text(&finding["object"])),
        data(&format!("{} ({})", sentence(finding), judge(finding)))
    )
}
