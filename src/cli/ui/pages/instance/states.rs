//! A card for each state that an instance is in: what it means, the cluster's own words, and what to do.

use maud::{Markup, html};

use super::Details;
use crate::{
    api::{ListedDrift, ListedViolation, Reason},
    cli::{
        actions::rollback_target,
        ui::{
            address::{Action, Address, InstanceView},
            pages::{
                Context,
                icons::Icon,
                parts::{self, ago, badge_with, message, prose, revision, tone},
                releases, words,
            },
            state::{State, deployed_revision},
        },
    },
    instances::Instance,
};

pub fn draw(cx: &Context, instance: &Instance, details: &Details) -> Markup {
    let source = instance.source();
    let lists_violations = instance.status.violations.iter().flatten().next().is_some();
    html! {
        @for state in State::all_of(instance) { (card(cx, instance, state, details.may_act)) }
        @if let Some(why) = cx.fleet.source(&source).and_then(|it| it.failure.as_ref()) {
            section #source .card.failing {
                header { h2 { (Icon::Warning) "Its source is not Ready" } }
                p { "New commits may not arrive from " (source) "." }
                (message(why))
            }
        }
        @if lists_violations && !State::Violating.holds_for(instance) {
            section #exempt .card.suspended {
                header { h2 { (Icon::Shield) "Some violations are exempt or ignored" } }
                (violations(instance))
            }
        }
    }
}

fn card(cx: &Context, instance: &Instance, state: State, may_act: bool) -> Markup {
    let (headline, advice) = words::explain(instance, state);
    let status = &instance.status;
    let text = state.message(instance);
    html! {
        section.card.(tone(state)) id=(tone(state)) {
            header {
                h2 { (Icon::of(state)) (headline) }
                @if let Some(condition) = state.condition(instance) { span.faint { (ago(cx, condition.last_transition_time.0)) } }
            }
            @match (state, &status.drift, &status.plan) {
                (State::Ready, ..) if deployed_revision(instance).is_some() => (applied(instance, text)),
                (State::Drifted, Some(listed), _) => (drift(cx, listed, text)),
                (State::Violating, ..) if status.violations.is_some() => (violations(instance)),
                (State::Pending, _, Some(plan)) if status.pending_reason().is_some() => {
                    // The buttons say all that the message of an approval would.
                    @if status.pending_reason() != Some(Reason::ApprovalRequired) || instance.is_on_trial() { (message(text)) }
                    (releases::summary(instance, plan))
                    p.buttons {
                        @if may_act { (releases::approve_button(instance)) }
                        a.button href=(InstanceView::Plan { object: None }.of(&instance.name)) { "Show the plan" }
                    }
                },
                _ => @if !text.is_empty() { (message(text)) },
            }
            @if !advice.is_empty() { p.faint { (prose(advice)) } }
            @if matches!(state, State::Failing | State::Progressing) { (way_back(instance, state, may_act)) }
        }
    }
}

/// Ready's message says more than the revision only if something was left out.
fn applied(instance: &Instance, text: &str) -> Markup {
    html! {
        p {
            "Revision " (revision(deployed_revision(instance).unwrap_or_default())) " is in the cluster"
            @if let Some((_, more)) = text.split_once("; ") { "; " (more) }
            "."
        }
    }
}

/// Going back helps only if the trouble has come with the current release.
fn way_back(instance: &Instance, state: State, may_act: bool) -> Markup {
    let (status, name) = (&instance.status, &instance.name);
    let Some(current) = status.current_release().filter(|_| !instance.is_deleting()) else {
        return html! {};
    };
    let changes = |number| {
        let from = status.find_release(number).and_then(|it| it.previous);
        let address = InstanceView::Diff { from, to: number, object: None }.of(name);
        html! { a.button href=(address) { "What release " (number) " changed" } }
    };
    html! {
        @if let Some(failed) = status.rolled_back.filter(|it| status.find_release(*it).is_some()) {
            p.buttons { (changes(failed)) }
        } @else if status.ready_reason().is_some_and(Reason::precedes_apply) {
            p.faint {
                @if let Some(attempted) = status.last_attempted_revision.as_deref().filter(|it| Some(*it) != deployed_revision(instance)) {
                    "Revision " (revision(attempted)) " is not applied. "
                }
                "Release " (current.number) " stays in place."
            }
        } @else if state == State::Failing || current.healthy_at.is_none() {
            p.buttons {
                (changes(current.number))
                @if let Some(earlier) = rollback_target(instance, None).ok().filter(|_| may_act) {
                    a.button.primary href=(Action::Rollback { to: earlier.number }.of(name)) { (Icon::Back) "Roll back to release " (earlier.number) "…" }
                }
            }
        }
    }
}

/// The condition has a line for each object, also for those that the list has no room for.
fn drift(cx: &Context, listed: &[ListedDrift], condition: &str) -> Markup {
    let more: Vec<_> = condition.lines().skip(ListedDrift::MOST).collect();
    html! {
        ul.rows {
            @for ListedDrift { object, change, editors } in listed {
                li {
                    div { p.object { (object) } p.detail { code { (change) } } }
                    div.editors {
                        @for editor in editors {
                            p { "by " strong { (editor.manager) }
                                @if let Some(time) = editor.time.as_ref().and_then(|it| it.parse().ok()) { ", " (ago(cx, time)) }
                            }
                        }
                        @if editors.is_empty() { p.faint { "Kubernetes has no record of who" } }
                    }
                }
            }
        }
        @if !more.is_empty() { (message(&more.join("\n"))) }
    }
}

fn violations(instance: &Instance) -> Markup {
    let all = instance.status.violations.as_deref().unwrap_or_default();
    html! {
        ul.rows {
            @for violation in all {
                li {
                    div { (parts::violation(violation)) }
                    div.rule {
                        @match &violation.policy {
                            Some(policy) => a href={ (Address::Policies) "#policy/" (policy) } { (policy) },
                            None => code { "spec.validate" },
                        }
                        @if violation.exemption.is_some() { (badge_with(State::Suspended, Icon::Minus, "Exempt")) } @else { (parts::mode(violation.mode)) }
                    }
                }
            }
        }
        @if all.len() >= ListedViolation::MOST { p.faint { (prose("There may be more, which `flux-cue vet --fleet` finds.")) } }
    }
}
