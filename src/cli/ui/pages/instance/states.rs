//! A card for each state that an instance is in: what it means, the cluster's own words, and what to do.

use maud::{Markup, html};

use super::{Details, findings};
use crate::{
    api::Reason,
    cli::{
        actions::rollback_target,
        ui::{
            action::Action,
            address::InstanceView,
            pages::{
                Context,
                icons::Icon,
                parts::{ago, message, prose, revision, tone},
                releases, words,
            },
            read::ObjectHealth,
            state::{State, deployed_revision},
        },
    },
    instances::Instance,
    text::counted,
};

pub fn draw(cx: &Context, instance: &Instance, details: &Details) -> Markup {
    let lists_violations = instance.status.violations.iter().flatten().next().is_some();
    let (ready, troubles): (Vec<_>, _) =
        State::all_of(instance).partition(|it| *it == State::Ready);
    html! {
        @for state in troubles { (card(cx, instance, state, details.may_act)) }
        (unhealthy(instance, details))
        @if let Some(why) = cx.fleet.source(&instance.source()).and_then(|it| it.failure.as_ref()) {
            section #source .card.failing {
                header { h2 { (Icon::Warning) "Its source is not Ready" } }
                p { "New commits may not arrive from " (instance.source()) "." }
                (message(why))
            }
        }
        @for state in ready { (card(cx, instance, state, details.may_act)) }
        @if lists_violations && !State::Violating.holds_for(instance) {
            section #exempt .card.suspended {
                header { h2 { (Icon::Shield) "Some violations are exempt or ignored" } }
                (findings::violations(instance))
            }
        }
    }
}

fn card(cx: &Context, instance: &Instance, state: State, may_act: bool) -> Markup {
    let (headline, advice) = words::explain(instance, state);
    // The controller does nothing for a suspended instance, and so leaves its conditions as they were.
    let is_dated = instance.spec.suspend && state.condition(instance).is_some();
    let advice = if is_dated { "This dates from before it was suspended." } else { advice };
    let (status, text) = (&instance.status, state.message(instance));
    let is_held = status.pending_reason().is_some() || instance.pin().is_some();
    html! {
        section.card.(tone(state)) id=(tone(state)) {
            header {
                h2 { (Icon::of(state)) (headline) }
                @if let Some(condition) = state.condition(instance) {
                    span.faint { (ago(cx, condition.last_transition_time.0)) }
                }
            }
            @match state {
                State::Ready if deployed_revision(instance).is_some() => (applied(instance, text)),
                State::Pending if is_held => (held(instance, text, may_act)),
                State::Drifted if status.drift.is_some() => (findings::drift(cx, instance, text)),
                State::Violating if status.violations.is_some() => (findings::violations(instance)),
                _ => @if !text.is_empty() { (message(text)) },
            }
            @if !advice.is_empty() { p.faint { (prose(advice)) } }
            @if matches!(state, State::Failing | State::Progressing) {
                (way_back(instance, state, may_act))
            }
        }
    }
}

/// Ready does not cover the health of objects that the instance does not wait for.
fn unhealthy(instance: &Instance, details: &Details) -> Markup {
    let healths = details.objects.iter().flat_map(|it| it.as_ref().iter().flatten());
    let count = healths.filter(|(_, it)| matches!(it, ObjectHealth::Unhealthy(_))).count();
    let is_told = instance.status.ready_reason() == Some(Reason::HealthCheckFailed)
        || State::Progressing.holds_for(instance);
    html! {
        @if count > 0 && !is_told {
            section #unhealthy .card.failing {
                header { h2 { (Icon::Warning) (counted(count, "unhealthy object")) } }
                p {
                    "The list below says why. "
                    @if !instance.spec.wait {
                        (prose("Without `wait: true`, that does not show in the instance's state."))
                    }
                }
                @if !State::Failing.holds_for(instance) { (buttons_back(instance, details.may_act)) }
            }
        }
    }
}

/// Ready's message says more than the revision only if something was left out.
fn applied(instance: &Instance, text: &str) -> Markup {
    html! {
        p {
            "Revision " (revision(deployed_revision(instance).unwrap_or_default()))
            " is in the cluster"
            @if let Some((_, more)) = text.split_once("; ") { "; " (more) }
            "."
        }
    }
}

fn held(instance: &Instance, text: &str, may_act: bool) -> Markup {
    let (status, plan) = (&instance.status, instance.status.plan.as_ref());
    // The message of these says no more than the plan does.
    let is_plain =
        matches!(status.pending_reason(), Some(Reason::ApprovalRequired | Reason::Pinned));
    let says_more = !is_plain || plan.is_none() || instance.is_on_trial();
    html! {
        @if let Some(pin) = instance.pin() {
            @match instance.pinned_release().and_then(|it| status.find_release(it)) {
                Some(release) => p { "The pin names release " (release.number) "." },
                None => p { "The pin, " code { (pin) } ", names no release that is kept." },
            }
        }
        @if says_more && !text.is_empty() { (message(text)) }
        @if let Some(plan) = plan { (releases::summary(instance, plan)) }
        p.buttons {
            @if may_act { (releases::apply_button(instance)) }
            @if plan.is_some() {
                @let address = InstanceView::Plan { object: None }.of(&instance.name);
                a.button href=(address) { "Show the plan" }
            }
        }
    }
}

/// Going back helps only if the trouble has come with the current release.
fn way_back(instance: &Instance, state: State, may_act: bool) -> Markup {
    let status = &instance.status;
    let Some(current) = status.current_release().filter(|_| !instance.is_deleting()) else {
        return html! {};
    };
    let attempted = status.last_attempted_revision.as_deref();
    html! {
        @if let Some(failed) = status.rolled_back {
            p.buttons { (changes(instance, failed)) }
        } @else if status.ready_reason().is_some_and(Reason::precedes_apply) {
            p.faint {
                @if let Some(attempted) = attempted.filter(|_| attempted != deployed_revision(instance)) {
                    "Revision " (revision(attempted)) " is not applied. "
                }
                "Release " (current.number) " stays in place."
            }
        } @else if state == State::Failing || current.healthy_at.is_none() {
            (buttons_back(instance, may_act))
        }
    }
}

fn buttons_back(instance: &Instance, may_act: bool) -> Markup {
    html! {
        p.buttons {
            @if let Some(current) = instance.status.release { (changes(instance, current)) }
            @if let Some(earlier) = rollback_target(instance, None).ok().filter(|_| may_act) {
                a.button.primary href=(Action::rollback(earlier).of(&instance.name)) {
                    (Icon::Back) "Roll back to release " (earlier.number) "…"
                }
            }
        }
    }
}

fn changes(instance: &Instance, number: u32) -> Markup {
    let release =
        instance.status.find_release(number).filter(|_| instance.spec.history_limit() > 0);
    html! {
        @if let Some(release) = release {
            @let view = InstanceView::Diff { from: release.previous, to: number, object: None };
            a.button href=(view.of(&instance.name)) { "What release " (number) " changed" }
        }
    }
}
