//! An instance's releases, newest first.

use maud::{Markup, html};

use crate::{
    api::{Release, ReleaseOutcome},
    cli::ui::{
        action::Action,
        address::InstanceView,
        pages::{
            Context,
            icons::Icon,
            parts::{ago, note, revision, tone},
            releases::chooser,
        },
        state::State,
    },
    instances::Instance,
};

pub fn draw(cx: &Context, instance: &Instance, may_act: bool) -> Markup {
    let releases = &instance.status.releases;
    let is_stored = instance.spec.history_limit() > 0;
    html! {
        section #releases .panel {
            header { h2 { "Releases" } }
            @if releases.is_empty() {
                (note("There is none yet."))
            } @else {
                ol { @for it in releases { (entry(cx, instance, it, is_stored, may_act)) } }
            }
            @if !is_stored {
                (note("Its historyLimit is 0, so there is no diff and no rollback."))
            } @else if let [newest, before, ..] = &releases[..] {
                (chooser(instance, Some(before.number), newest.number))
            }
        }
    }
}

fn entry(
    cx: &Context,
    instance: &Instance,
    release: &Release,
    is_stored: bool,
    may_act: bool,
) -> Markup {
    let (name, number) = (&instance.name, release.number);
    let state = match release.outcome {
        ReleaseOutcome::Applied => State::Progressing,
        ReleaseOutcome::Healthy => State::Ready,
        ReleaseOutcome::Failed => State::Failing,
    };
    let current = instance.status.release;
    let changes = InstanceView::Diff { from: release.previous, to: number, object: None };
    let rollback = Action::rollback(release);
    let may_pin = may_act && current != Some(number) && rollback.check(instance).is_ok();
    html! {
        li.(tone(state)) id={ "release/" (number) } {
            (Icon::of(state))
            div {
                p {
                    strong { "Release " (number) } " " span.outcome { (release.outcome) }
                    @if current == Some(number) { " " span.tag { "current" } }
                    @if instance.pinned_release() == Some(number) { " " span.tag { "pinned" } }
                }
                p.faint { (revision(&release.revision)) " · " (ago(cx, release.applied_at.0)) }
                @if let Some(last) = &release.last_revision {
                    p.faint.since { "unchanged in " (revision(last)) }
                }
                @if is_stored {
                    p.links {
                        a href=(changes.of(name)) { "Changes" span.unseen { " of release " (number) } }
                        @if may_pin {
                            a href=(rollback.of(name)) {
                                @if Some(number) < current { "Roll back" } @else { "Pin" }
                                span.unseen { " to release " (number) } "…"
                            }
                        }
                    }
                }
            }
        }
    }
}
