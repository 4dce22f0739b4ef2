//! The lists in an instance's status: what has drifted, and what violates policy.

use maud::{Markup, html};

use crate::{
    api::{Editor, ListedDrift, ListedViolation},
    cli::ui::{
        address::Address,
        pages::{
            Context,
            icons::Icon,
            parts::{self, ago, badge_with, manifest, message, prose},
        },
        state::State,
    },
    instances::Instance,
};

/// The condition has a line for each object, also for those that the list has no room for.
pub fn drift(cx: &Context, instance: &Instance, condition: &str) -> Markup {
    let more: Vec<_> = condition.lines().skip(ListedDrift::MOST).collect();
    let entries = || instance.status.inventory.iter().flat_map(|it| it.entries.keys());
    html! {
        ul.rows {
            @for ListedDrift { object, change, editors } in instance.status.drift.iter().flatten() {
                @let id = entries().find(|id| id.to_string() == *object);
                li {
                    div {
                        p.object { (object) }
                        p.detail { code { (change) } }
                        @if let Some(address) = id.and_then(|id| manifest(instance, id)) {
                            a href=(address) { "What the release declares" }
                        }
                    }
                    div {
                        @for it in editors { (editor(cx, it)) }
                        @if editors.is_empty() { p.faint { "Kubernetes has no record of who" } }
                    }
                }
            }
        }
        @if !more.is_empty() { (message(&more.join("\n"))) }
    }
}

fn editor(cx: &Context, Editor { manager, time }: &Editor) -> Markup {
    let time = time.as_ref().and_then(|time| time.parse().ok());
    html! { p { "by " strong { (manager) } @if let Some(time) = time { ", " (ago(cx, time)) } } }
}

pub fn violations(instance: &Instance) -> Markup {
    let all = instance.status.violations.as_deref().unwrap_or_default();
    html! {
        ul.rows {
            @for violation in all {
                li {
                    div { (parts::violation(violation)) }
                    div.rule {
                        @match &violation.policy {
                            Some(name) => a href={ (Address::Policies) "#policy/" (name) } { (name) },
                            None => code { "spec.validate" },
                        }
                        @match violation.exemption {
                            Some(_) => (badge_with(State::Suspended, Icon::Minus, "Exempt")),
                            None => (parts::mode(violation.mode)),
                        }
                    }
                }
            }
        }
        @if all.len() >= ListedViolation::MOST {
            p.faint { (prose("There may be more, which `flux-cue vet --fleet` finds.")) }
        }
    }
}
