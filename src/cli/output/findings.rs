//! Writes what `vet` has found, for people and for CI.

use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::{
    api::Mode,
    cli::{
        review::{
            Outcome, Repository, Reviewed,
            check::{Finding, Level, Rule, fleet::Judged},
        },
        term::{BAD, BOLD, FAINT, ODD, paint, plain},
    },
};

/// Returns the findings of a repository, under the name of each instance.
pub fn grouped(findings: &[Finding]) -> Vec<String> {
    let mut lines = Vec::new();
    for group in findings.chunk_by(|a, b| a.instance == b.instance) {
        let heading = group[0].instance.as_ref().map(|id| format!("{} {id}", id.kind));
        lines.push(paint(BOLD, &heading.unwrap_or("The repository".into())));
        for finding in group {
            let (style, mark) = match finding.level {
                Level::Error => (BAD, "✗"),
                Level::Warning => (ODD, "!"),
                Level::NotChecked => (ODD, "?"),
                Level::Note => (FAINT, "-"),
            };
            let place = finding.place.as_ref().map(ToString::to_string);
            let line = line(finding, place.as_deref().or(finding.source.as_deref()));
            lines.push(format!("  {} {}", paint(style, mark), line.replace('\n', "\n      ")));
        }
        lines.push(String::new());
    }
    lines
}

/// Returns the line for a finding of a single instance. A violation starts with its object's origin.
pub fn single(finding: &Finding) -> String {
    let place = finding.place.as_ref().filter(|_| finding.rule.is_none()).map(ToString::to_string);
    line(finding, place.as_deref().or(finding.source.as_deref()))
}

/// Returns the same without styles, for a message on standard error.
pub fn message(finding: &Finding) -> String {
    anstream::adapter::strip_str(&single(finding)).to_string()
}

fn line(finding: &Finding, place: Option<&str>) -> String {
    let is_mild =
        finding.rule.as_ref().map_or(finding.level != Level::Error, |it| it.mode < Mode::Drop);
    let problem = problem(finding);
    // An error of a build may name the same place by itself.
    let place = place.filter(|place| !problem.starts_with(place.trim_end_matches(":1")));
    let parts = [
        place.map(|place| paint(BOLD, place)),
        finding.object.as_ref().map(|id| paint(if is_mild { ODD } else { BAD }, &id.to_string())),
        Some(plain(&problem)),
    ];
    let rule = finding.rule.as_ref().map(|it| format!(" {}", paint(FAINT, &rule(it))));
    parts.into_iter().flatten().collect::<Vec<_>>().join(": ") + &rule.unwrap_or_default()
}

/// Returns workflow commands for GitHub Actions. It shows only ten of each level, so a mistake in a
/// file that many instances share gets one.
pub fn annotations<'a>(findings: impl Iterator<Item = &'a Finding>, is_all: bool) -> String {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for (index, finding) in findings.enumerate() {
        let place = finding.place.as_ref().filter(|_| is_all).ok_or(index);
        groups.entry((place, problem(finding))).or_default().push(finding);
    }
    groups.values().map(|alike| annotation(alike[0], alike.len() - 1, is_all)).collect()
}

fn annotation(finding: &Finding, others: usize, is_all: bool) -> String {
    let level = match finding.level {
        Level::Error => "error",
        Level::Warning => "warning",
        Level::NotChecked | Level::Note => "notice",
    };
    let place = finding.place.as_ref().map(|place| {
        format!("file={},line={},", escape_property(&place.file.to_string_lossy()), place.line)
    });
    let title = match (&finding.object, &finding.instance) {
        (Some(object), Some(instance)) if is_all => {
            format!("{object}, of {} {instance}", instance.kind)
        }
        (Some(object), _) => object.to_string(),
        (None, Some(instance)) => format!("{} {instance}", instance.kind),
        (None, None) => "flux-cue vet".to_owned(),
    };
    let title = if others == 0 { title } else { format!("{title}, and {others} more") };
    let rule = finding.rule.as_ref().map(|it| format!(" {}", rule(it))).unwrap_or_default();
    let data = escape_data(&(problem(finding) + &rule));
    format!("::{level} {}title={}::{data}\n", place.unwrap_or_default(), escape_property(&title))
}

pub fn json(repository: &Repository, findings: &[Finding]) -> Value {
    let instances = repository.instances().map(|Reviewed { candidate, outcome, .. }| {
        let state = match **outcome {
            Outcome::Built(_) => "built",
            Outcome::Invalid(_) | Outcome::Failed(_) => "failed",
            Outcome::NotChecked(_) | Outcome::Skipped => "notChecked",
            Outcome::PassedOver => "passedOver",
        };
        json!({
            "instance": candidate.id.name.to_string(),
            "cluster": candidate.id.cluster.to_string(),
            "declaredBy": candidate.ancestors.last().map(|parent| parent.name.to_string()),
            "state": state,
            "objects": outcome.built().map(|built| built.objects.len()),
        })
    });
    report(repository.count_objects(), instances.collect(), findings)
}

pub fn fleet_json(judged: &[Judged], findings: &[Finding]) -> Value {
    let instances = judged.iter().map(|Judged { id, objects, .. }| {
        let state = if objects.is_some() { "built" } else { "notChecked" };
        json!({"instance": id.name.to_string(), "state": state, "objects": objects})
    });
    report(judged.iter().filter_map(|it| it.objects).sum(), instances.collect(), findings)
}

fn report(objects: usize, instances: Vec<Value>, findings: &[Finding]) -> Value {
    let violations = findings.iter().filter_map(|finding| {
        let Rule { policy, position, mode, exemption } = finding.rule.as_ref()?;
        Some(json!({
            "instance": finding.instance.as_ref().map(|id| id.name.to_string()),
            "object": finding.object.as_ref().map(ToString::to_string),
            "field": finding.field,
            "reason": finding.message,
            "source": finding.source,
            "rule": position,
            "policy": policy,
            "mode": mode,
            "exempt": exemption.is_some(),
        }))
    });
    json!({
        "objects": objects,
        "instances": Value::Array(instances),
        "findings": findings.iter().map(finding_to_json).collect::<Value>(),
        "violations": violations.collect::<Value>(),
    })
}

fn finding_to_json(finding: &Finding) -> Value {
    let Finding { check, level, instance, object, field, message, place, rule, .. } = finding;
    json!({
        "check": check,
        "level": level,
        "instance": instance.as_ref().map(|id| id.name.to_string()),
        "cluster": instance.as_ref().map(|id| id.cluster.to_string()),
        "object": object.as_ref().map(ToString::to_string),
        "field": field,
        "message": message,
        "file": place.as_ref().map(|place| place.file.to_string_lossy()),
        "line": place.as_ref().map(|place| place.line),
        "policy": rule.as_ref().and_then(|rule| rule.policy.as_ref()),
    })
}

fn problem(finding: &Finding) -> String {
    let state = if finding.level == Level::NotChecked { "not checked" } else { "" };
    let parts = [state, &finding.field, &finding.message];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

/// Says which rule was broken, and in which mode.
fn rule(Rule { policy, position, mode, exemption }: &Rule) -> String {
    let policy = policy.as_ref().map(|name| format!("CuePolicy {name}"));
    let outcome = exemption.as_ref().map_or(mode.to_string(), |why| format!("exempt: {why}"));
    let parts = [policy, position.clone(), Some(outcome)];
    format!("({})", parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

fn escape_data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_data(text).replace(':', "%3A").replace(',', "%2C")
}
