//! `flux-cue violations`: lists what the instances' statuses say of policy.

use kube::api::ListParams;
use serde_json::{Value, json};

use crate::{
    api::{ListedViolation, Mode},
    cli::{
        Answer, Result,
        args::{Global, Violations, ViolationsFormat},
        kube::Kube,
        term::{self, BAD, FAINT, ODD, cell, paint},
    },
    instances::Instance,
    text::short_list,
};

pub async fn run(global: &Global, args: &Violations) -> Result {
    let kube = Kube::connect(global).await?;
    let namespace = (!args.all_namespaces).then_some(&*kube.namespace);
    let listed = match kube.store.api(namespace).list(&ListParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => {
            return Err("the cluster does not serve CueInstance; see `flux-cue install`".into());
        }
        listed => listed?,
    };
    let instances: Vec<_> = listed.into_iter().map(Instance::from).collect();
    let mut found = Vec::new();
    let mut incomplete = Vec::new();
    for instance in &instances {
        let all = instance.status.violations.as_deref().unwrap_or_default();
        let wanted = all.iter().filter(|it| args.policy.is_none() || it.policy == args.policy);
        let count = found.len();
        found.extend(wanted.map(|violation| (instance, violation)));
        if found.len() > count && all.len() >= ListedViolation::MOST {
            incomplete.push(&instance.name);
        }
    }
    match args.output {
        ViolationsFormat::Json => {
            let all: Value = found.iter().map(|(instance, it)| to_json(instance, it)).collect();
            term::data(&format!("{:#}\n", json!({"violations": all})))?;
        }
        ViolationsFormat::Table if found.is_empty() => {
            let policy = args.policy.as_ref().map(|name| format!(" of CuePolicy {name}"));
            let place = namespace.map_or("any namespace".into(), |it| format!("namespace {it}"));
            term::done(&format!("no violation{} in {place}", policy.unwrap_or_default()));
        }
        ViolationsFormat::Table => {
            let mut rows = vec!["INSTANCE\tPOLICY\tMODE\tOBJECT\tFIELD\tMESSAGE".to_owned()];
            rows.extend(found.iter().map(|(instance, violation)| row(instance, violation)));
            term::table(&rows)?;
        }
    }
    if !incomplete.is_empty() {
        term::warn(&format!(
            "a status lists only {} violations, so {} may have more; `flux-cue vet --fleet` finds all",
            ListedViolation::MOST,
            short_list(incomplete)
        ));
    }
    Ok(Answer::Yes)
}

fn to_json(instance: &Instance, violation: &ListedViolation) -> Value {
    let mut json = json!(violation);
    json["instance"] = instance.name.to_string().into();
    json["policy"] = violation.policy.clone().into();
    json
}

fn row(instance: &Instance, violation: &ListedViolation) -> String {
    let ListedViolation { policy, object, field, message, mode, exempt } = violation;
    let mode = match mode {
        _ if *exempt => paint(FAINT, "exempt"),
        Mode::Ignore => paint(FAINT, "Ignore"),
        Mode::Audit => paint(ODD, "Audit"),
        Mode::Drop | Mode::Fail => paint(BAD, &mode.to_string()),
    };
    let policy = policy.as_deref().unwrap_or("spec.validate");
    let field = if field.is_empty() { "-" } else { field };
    let [policy, object, field, message] = [policy, object, field, message].map(cell);
    format!("{}\t{policy}\t{mode}\t{object}\t{field}\t{message}", instance.name)
}
