//! An instance's Kubernetes events, newest first.

use k8s_openapi::api::core::v1::Event;
use maud::{Markup, html};

use super::{Details, show_all};
use crate::{
    cli::{
        events::last_seen,
        output::shorten_hashes,
        ui::pages::{
            Context,
            icons::Icon,
            parts::{ago, loading, message, note},
        },
    },
    instances::Instance,
};

const MOST: usize = 10;
/// An event with more lines, such as one for each object, opens on demand.
const MOST_LINES: usize = 6;

pub fn draw(cx: &Context, instance: &Instance, details: &Details) -> Markup {
    html! {
        section #events .panel {
            header { h2 { "Events" } }
            @match details.events.as_deref() {
                None => (loading("the events")),
                Some(Err(error)) => div.about { p { "They cannot be read." } (message(&error.0)) },
                Some(Ok(events)) => (list(cx, instance, events, details.shows_all)),
            }
        }
    }
}

fn list(cx: &Context, instance: &Instance, events: &[Event], shows_all: bool) -> Markup {
    // An earlier instance of the same name may have left some behind.
    let is_own = |event: &&Event| event.involved_object.uid == instance.metadata.uid;
    let events: Vec<_> = events.iter().filter(is_own).collect();
    let most = if shows_all { usize::MAX } else { MOST };
    html! {
        @if events.is_empty() { (note("There is none. Kubernetes keeps events for an hour.")) }
        ul.rows { @for event in events.iter().take(most) { (row(cx, event)) } }
        @if let more @ 1.. = events.len().saturating_sub(most) { (show_all(instance, "events", more)) }
    }
}

fn row(cx: &Context, event: &Event) -> Markup {
    let is_warning = event.type_.as_deref() == Some("Warning");
    html! {
        li id={ "event/" (event.metadata.name.as_deref().unwrap_or_default()) } {
            div {
                p.reason.failing[is_warning] {
                    @if is_warning { (Icon::Warning) span.unseen { "Warning: " } }
                    (event.reason.as_deref().unwrap_or_default())
                }
                (text(&shorten_hashes(event.message.as_deref().unwrap_or_default())))
            }
            span.faint { @if let Some(time) = last_seen(event) { (ago(cx, time)) } }
        }
    }
}

fn text(message: &str) -> Markup {
    let lines: Vec<_> = message.lines().collect();
    let (first, rest) =
        lines.split_at(if lines.len() > MOST_LINES { MOST_LINES / 2 } else { lines.len() });
    html! {
        p.detail { (first.join("\n")) }
        @if !rest.is_empty() {
            details { summary { (rest.len()) " more lines" } p.detail { (rest.join("\n")) } }
        }
    }
}
