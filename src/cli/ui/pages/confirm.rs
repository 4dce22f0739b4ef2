//! Asks before an action, and shows what it would change.

use http::StatusCode;
use maud::{Markup, html};

use super::{
    Context, Page, diff,
    icons::Icon,
    notices,
    parts::{ago, crumbs, prose, revision},
    releases,
};
use crate::{
    api::Reason,
    cli::{
        Error, Result,
        actions::{approvable, rollback_target},
        kube::refuse_suspended,
        ui::{
            address::{Action, Address, InstanceView},
            read::Diff,
        },
    },
    instances::Instance,
};

struct Question {
    title: String,
    /// This says what will happen, and holds the form's fields.
    content: Markup,
    /// There is none while it cannot be confirmed.
    button: Option<String>,
    /// This is the view whose diff is shown below.
    diff: Option<InstanceView>,
}

impl Question {
    fn new(title: String, button: &str, content: Markup) -> Self {
        Self { title, content, button: Some(button.to_owned()), diff: None }
    }
}

pub fn confirm(cx: &Context, instance: &Instance, action: &Action, diff: Option<&Diff>) -> Page {
    let name = &instance.name;
    let question = match ask(cx, instance, action, diff) {
        Ok(question) => question,
        Err(Error(why)) => {
            let content = html! {
                p { (prose(&why)) "." }
                @if matches!(action, Action::Approve { .. }) { p { (releases::approve_button(instance)) } }
                (notices::back(&Address::instance(name), "Back to the instance"))
            };
            return notices::page(
                StatusCode::CONFLICT,
                Icon::Warning,
                "That cannot be done now",
                &content,
            );
        }
    };
    let main = html! {
        (crumbs(name))
        form #confirm .panel.padded method="post" action=(action.clone().of(name).path()) {
            h1 { (question.title) }
            (question.content)
            p #buttons {
                @if let Some(text) = &question.button { button.primary { (text) } }
                a #cancel .button href=(Address::instance(name)) { "Cancel" }
                span.faint { "in cluster " strong { (cx.site.cluster) } }
            }
        }
        @if let Some(view) = &question.diff {
            h2 {
                @match view {
                    InstanceView::Diff { from: Some(from), to, .. } => { "From release " (from) " to " (to) },
                    _ => "What would change",
                }
            }
            (diff::draw(diff, None, |object| view.clone().with_object(object).of(name)))
        }
    };
    Page::new(question.title, main).loading_if(question.diff.is_some() && diff.is_none())
}

/// The error is that of the CLI's command.
fn ask(
    cx: &Context,
    instance: &Instance,
    action: &Action,
    diff: Option<&Diff>,
) -> Result<Question> {
    let name = &instance.name;
    Ok(match action {
        Action::Reconcile { with_source } => {
            refuse_suspended(instance)?;
            let content = html! {
                p { "The controller builds the source and checks every object, without waiting for the interval." }
                @if let Some(failed) = instance.status.rolled_back {
                    p { strong { "This tries the content of release " (failed) " again, which has failed and was rolled back." } }
                }
                (checkbox("with-source", *with_source, false, &format!("Fetch {} first", instance.source())))
            };
            Question::new(format!("Reconcile {name}?"), "Reconcile", content)
        }
        Action::Suspend { reason } => {
            let content = html! {
                p { "Nothing is applied, pruned or corrected until it is resumed. Its objects stay as they are." }
                label #reason .field {
                    span { "Reason " span.faint { "(optional)" } }
                    input type="text" name="reason" maxlength="500" autocomplete="off" value=[reason];
                }
            };
            Question::new(format!("Suspend {name}?"), "Suspend", content)
        }
        Action::Resume => {
            let content = html! { p { "The controller takes it up again at once. That may apply new commits, and undo changes that were made by hand." } };
            Question::new(format!("Resume {name}?"), "Resume", content)
        }
        Action::Approve { digest, ignore_windows } => {
            approval(instance, digest, *ignore_windows, diff)?
        }
        Action::Rollback { to } => rollback(cx, instance, *to)?,
        Action::Unpin => {
            let plan = instance.status.plan.as_ref();
            let content = html! {
                p { "It follows its source again, and so applies the newest build" @if instance.spec.holds_plans() { ", unless that must wait for approval or a window" } "." }
                @if let Some(plan) = plan { (releases::summary(instance, plan)) }
            };
            let diff = plan.map(|_| InstanceView::Plan { object: None });
            Question { diff, ..Question::new(format!("Unpin {name}?"), "Unpin", content) }
        }
    })
}

/// The digest comes from the address. So a new plan takes the button away, and never slips in under it.
fn approval(
    instance: &Instance,
    digest: &str,
    ignore_windows: bool,
    diff: Option<&Diff>,
) -> Result<Question> {
    let plan = approvable(instance, Some(digest), true)?;
    let awaits_window = instance.status.pending_reason() == Some(Reason::WindowClosed);
    // As with `flux-cue approve`, a stored plan that cannot be shown cannot be approved.
    let is_shown = diff.is_some_and(std::result::Result::is_ok);
    let content = html! {
        input type="hidden" name="digest" value=(digest);
        (releases::summary(instance, plan))
        @if !instance.spec.windows.is_empty() {
            (checkbox("ignore-windows", ignore_windows, awaits_window, "Apply it now, even if no change window is open"))
        }
        @if !is_shown { p.faint { "It can be approved once its diff is shown below." } }
    };
    Ok(Question {
        title: format!("Approve the plan of {}?", instance.name),
        content,
        button: is_shown.then(|| format!("Approve plan {digest}")),
        diff: Some(InstanceView::Plan { object: None }),
    })
}

fn rollback(cx: &Context, instance: &Instance, to: u32) -> Result<Question> {
    let release = rollback_target(instance, Some(to))?;
    let content = html! {
        input type="hidden" name="to" value=(to);
        p {
            "This pins release " (to) ", of revision " (revision(&release.revision)) ", first applied " (ago(cx, release.applied_at.0)) ". "
            "New commits are not applied until it is unpinned."
        }
        @if release.healthy_at.is_none() { p { strong { "That release has never been healthy." } } }
        @if instance.spec.suspend { p { strong { "The instance is suspended, so nothing changes until it is resumed." } } }
        p.faint {
            "A rollback deletes only what this instance has created since. It leaves volume claims, Namespaces and CRDs "
            "as they are, and runs no finished Job again. Secrets get their old content back."
        }
    };
    let diff = Some(InstanceView::Diff { from: instance.status.release, to, object: None });
    let title = format!("Roll {} back to release {to}?", instance.name);
    Ok(Question { diff, ..Question::new(title, &format!("Roll back to release {to}"), content) })
}

fn checkbox(name: &str, is_checked: bool, is_required: bool, text: &str) -> Markup {
    html! {
        label.check id=(name) { input type="checkbox" name=(name) value="true" checked[is_checked] required[is_required]; span { (text) } }
    }
}
