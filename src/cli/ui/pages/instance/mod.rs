//! The page of one instance. What is wrong comes first, and beside it the way back.

mod events;
mod facts;
mod findings;
mod objects;
mod states;
mod timeline;

use std::sync::Arc;

use maud::{Markup, html};

use super::{
    Context, Page,
    icons::Icon,
    parts::{badges, prose, tone},
};
use crate::{
    cli::{
        Answer,
        actions::rollback_target,
        output::shorten_hashes,
        term::Mark,
        ui::{
            action::Action,
            address::{Address, InstanceView},
            filter::Filter,
            read::{Events, Objects},
            runs::{Outcome, Run},
            state::State,
        },
    },
    instances::Instance,
};

/// What the page shows besides the instance itself.
pub struct Details {
    pub objects: Option<Arc<Objects>>,
    pub events: Option<Arc<Events>>,
    pub run: Option<Run>,
    pub may_act: bool,
    pub shows_all: bool,
}

pub fn instance(cx: &Context, instance: &Instance, details: &Details) -> Page {
    let name = &instance.name;
    let neighbours = Filter { search: format!("{}/", name.namespace), ..Filter::default() };
    let main = html! {
        nav.crumbs aria-label="Breadcrumb" {
            a href=(Address::fleet()) { "Fleet" }
            a href=(Address::Fleet(neighbours)) { (name.namespace) }
        }
        div #heading {
            div.titled { h1 { (name.name) } (badges(instance)) }
            @if details.may_act {
                @if !instance.is_deleting() { (actions(instance)) }
            } @else if !cx.site.is_read_only {
                p.faint { "You may view this instance, and not act on it." }
            }
        }
        div #result role="status" { @if let Some(run) = &details.run { (result(run)) } }
        div #columns {
            div #states { (states::draw(cx, instance, details)) }
            aside #side {
                (timeline::draw(cx, instance, details.may_act))
                (facts::conditions(cx, instance))
                (facts::draw(cx, instance))
            }
            div #lists {
                (objects::draw(cx, instance, details))
                (events::draw(cx, instance, details))
            }
        }
    };
    let title = format!("{name} · {}", State::of(instance).label(instance));
    Page::new(title, main).loading_if(details.objects.is_none() || details.events.is_none())
}

fn show_all(instance: &Instance, section: &str, count: usize) -> Markup {
    let address = InstanceView::Overview { run: None, shows_all: true }.of(&instance.name);
    html! { p.note { a href={ (address) "#" (section) } { "Show " (count) " more" } } }
}

fn actions(instance: &Instance) -> Markup {
    let button = |action: Action, icon: Icon, text: &str| {
        html! {
            a.button id=(action.command()) href=(action.of(&instance.name)) { (icon) (text) "…" }
        }
    };
    html! {
        div #actions {
            @if instance.spec.suspend {
                (button(Action::Resume, Icon::Arrow, "Resume"))
            } @else {
                (button(Action::Reconcile { with_source: false }, Icon::Turning, "Reconcile"))
                (button(Action::Suspend { reason: None }, Icon::Pause, "Suspend"))
            }
            @if let Ok(release) = rollback_target(instance, None) {
                (button(Action::rollback(release), Icon::Back, "Roll back"))
            }
            @if let Some(unpin) = Action::unpin(instance) { (button(unpin, Icon::Arrow, "Unpin")) }
        }
    }
}

fn result(run: &Run) -> Markup {
    let (state, outcome) = match run.outcome {
        None => (State::Progressing, "is under way"),
        Some(Outcome::Answered(Answer::Yes)) => (State::Ready, "is done"),
        Some(Outcome::Answered(Answer::No)) => (State::Failing, "has run, and reports trouble"),
        Some(Outcome::Failed) => (State::Failing, "has failed"),
    };
    let icon = |mark| match mark {
        Mark::Step => Icon::Arrow,
        Mark::Waiting => Icon::Turning,
        Mark::Done => Icon::Check,
        Mark::Warning => Icon::Warning,
        Mark::Failure => Icon::Cross,
    };
    html! {
        section.card.run.(tone(state)) {
            header {
                h2 { (prose(&format!("`flux-cue {}` {outcome}", run.action.command()))) }
                a href=(Address::instance(&run.instance)) { "Dismiss" }
            }
            ul {
                @for (mark, text) in &run.messages {
                    li { (icon(*mark)) span { (shorten_hashes(text)) } }
                }
            }
        }
    }
}
