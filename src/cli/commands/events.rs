//! `flux-cue events`: lists an instance's Kubernetes events, oldest first.

use anstyle::Style;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::Api;

use crate::cli::{
    Answer, Result,
    args::Global,
    events::{self, last_seen},
    kube::{Kube, check_name},
    term::{self, BAD, cell, paint},
};

pub async fn run(global: &Global, name: &str) -> Result {
    let kube = Kube::connect(global).await?;
    check_name(name)?;
    let api = Api::<Event>::namespaced(kube.clusters.client().clone(), &kube.namespace);
    let mut events = api.list(&events::of(name)).await?.items;
    if events.is_empty() {
        let instance = kube.instance(name).await?;
        term::warn(&format!(
            "no events for CueInstance {}; Kubernetes keeps them for an hour",
            instance.name
        ));
        return Ok(Answer::Yes);
    }
    events::sort(&mut events);
    let now = Timestamp::now();
    let mut table = vec!["AGE\tTYPE\tREASON\tMESSAGE".to_owned()];
    table.extend(events.iter().flat_map(|event| rows(event, now)));
    term::table(&table)?;
    Ok(Answer::Yes)
}

/// Returns a row for each line of the event's message. Only the first has the other columns.
fn rows(event: &Event, now: Timestamp) -> Vec<String> {
    let age = age(last_seen(event).map_or(0, |time| now.duration_since(time).as_secs()));
    let type_ = event.type_.as_deref().unwrap_or_default();
    let type_ = paint(if type_ == "Warning" { BAD } else { Style::new() }, type_);
    let reason = cell(event.reason.as_deref().unwrap_or_default());
    let mut lines = event.message.as_deref().unwrap_or_default().lines().map(cell);
    let first_line = lines.next().unwrap_or_default();
    let mut rows = vec![format!("{age}\t{type_}\t{reason}\t{first_line}")];
    rows.extend(lines.map(|line| format!("\t\t\t{line}")));
    rows
}

/// Prints an age in the largest unit of which it has at least two.
fn age(seconds: i64) -> String {
    let seconds = seconds.max(0);
    let (length, unit) = [(86400, 'd'), (3600, 'h'), (60, 'm')]
        .into_iter()
        .find(|(length, _)| seconds >= length * 2)
        .unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_takes_the_largest_unit_of_which_it_has_two() {
        let cases =
            [(-5, "0s"), (119, "119s"), (120, "2m"), (7199, "119m"), (7200, "2h"), (172_800, "2d")];
        for (seconds, expected) in cases {
            assert_eq!(age(seconds), expected);
        }
    }

    #[test]
    fn each_line_of_a_message_gets_a_row() {
        let event = Event {
            type_: Some("Normal".into()),
            reason: Some("Progressing".into()),
            message: Some("a  created\nb deleted".into()),
            ..Event::default()
        };
        let rows = rows(&event, Timestamp::UNIX_EPOCH);
        assert_eq!(rows, ["0s\tNormal\tProgressing\ta created", "\t\t\tb deleted"]);
    }
}
