//! The pages that show a diff: between two releases, and of the held plan.

use http::StatusCode;
use maud::{Markup, html};

use super::{
    Context, Page, diff,
    icons::Icon,
    notices,
    parts::{ago, crumbs, revision},
};
use crate::{
    api::{Plan, PlanAction},
    cli::{
        actions::approvable,
        ui::{
            address::{Action, Address, InstanceView},
            read::Diff,
        },
    },
    instances::Instance,
};

pub fn release_diff(
    cx: &Context,
    instance: &Instance,
    (from, to): (Option<u32>, u32),
    diff: Option<&Diff>,
    only: Option<&str>,
) -> Page {
    let status = &instance.status;
    if status.find_release(to).is_none() {
        let why = format!("Its historyLimit keeps the last {}.", instance.spec.history_limit());
        return absent(instance, &format!("{} keeps no release {to}", instance.name), &why);
    }
    let title =
        from.map_or(format!("All of release {to}"), |from| format!("From release {from} to {to}"));
    let view = |object| InstanceView::Diff { from, to, object }.of(&instance.name);
    let side = |number: Option<u32>| {
        html! {
            @if let Some(release) = number.and_then(|it| status.find_release(it)) {
                span { (revision(&release.revision)) ", " (ago(cx, release.applied_at.0)) }
            }
        }
    };
    let main = html! {
        (crumbs(&instance.name))
        div #heading {
            div {
                h1 { (title) }
                p.sides { (side(from)) @if from.is_some_and(|it| status.find_release(it).is_some()) { (Icon::Arrow) } (side(Some(to))) }
            }
            (chooser(instance, from, to))
        }
        @if only.is_some() { p { a href=(view(None)) { "Show all objects" } } }
        (diff::draw(diff, only, |object| view(Some(object))))
    };
    Page::new(format!("{title} · {}", instance.name), main).loading_if(diff.is_none())
}

/// Draws the form that compares any two releases.
pub fn chooser(instance: &Instance, from: Option<u32>, to: u32) -> Markup {
    let options = |chosen: Option<u32>| {
        html! {
            @for release in &instance.status.releases {
                option value=(release.number) selected[chosen == Some(release.number)] { (release.number) }
            }
        }
    };
    html! {
        form #compare action=(InstanceView::Diff { from, to, object: None }.of(&instance.name).path()) {
            label { "From " select name="from" { option value="0" { "nothing" } (options(from)) } }
            label { "to " select name="to" { (options(Some(to))) } }
            button { "Compare" }
        }
    }
}

pub fn plan(instance: &Instance, diff: Option<&Diff>, only: Option<&str>, may_act: bool) -> Page {
    let Some(plan) = &instance.status.plan else {
        return absent(
            instance,
            &format!("{} holds no plan", instance.name),
            "It was applied, or a newer build has made it needless.",
        );
    };
    let view = |object| InstanceView::Plan { object }.of(&instance.name);
    let main = html! {
        (crumbs(&instance.name))
        div #heading {
            h1 { "Plan " code { (plan.digest) } }
            @if may_act { (approve_button(instance)) }
        }
        div.panel.padded { (summary(instance, plan)) }
        @if only.is_some() { p { a href=(view(None)) { "Show all objects" } } }
        (diff::draw(diff, only, |object| view(Some(object))))
    };
    Page::new(format!("Plan · {}", instance.name), main).loading_if(diff.is_none())
}

/// Draws nothing unless the plan can be approved.
pub fn approve_button(instance: &Instance) -> Markup {
    html! {
        @if let Ok(plan) = approvable(instance, None, true) {
            @let action = Action::Approve { digest: plan.digest.clone(), ignore_windows: false };
            a #approve .button.primary href=(action.of(&instance.name)) { "Review and approve…" }
        }
    }
}

/// Draws what a plan would do, by the instance's status.
pub fn summary(instance: &Instance, plan: &Plan) -> Markup {
    html! {
        div.plan {
            p { "Revision " (revision(&plan.revision)) " has " strong { (plan.summary) } "." }
            @if instance.spec.suspend { p.faint { "The instance is suspended, so the plan may be out of date." } }
            ul {
                @for planned in &plan.objects {
                    @let deletes = matches!(planned.action, PlanAction::Delete | PlanAction::Replace);
                    li { span.verb.deletes[deletes] { (planned.action) } " " span.object { (planned.object) } }
                }
                @if let more @ 1.. = plan.unlisted() { li.faint { "and " (more) " more" } }
            }
        }
    }
}

fn absent(instance: &Instance, title: &str, why: &str) -> Page {
    let back = notices::back(&Address::instance(&instance.name), "Back to the instance");
    notices::page(StatusCode::NOT_FOUND, Icon::Question, title, &html! { p { (why) } (back) })
}
