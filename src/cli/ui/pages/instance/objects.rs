//! An instance's objects by wave, each with its health.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{Details, show_all};
use crate::{
    api::{Entry, EntryState},
    cli::ui::{
        address::Address,
        pages::{
            Context,
            icons::Icon,
            parts::{manifest, message, note, tone},
            words,
        },
        read::ObjectHealth,
        state::State,
    },
    instances::Instance,
    object::ObjectId,
};

/// A wave shows so many objects. Those in trouble come first.
const MOST: usize = 50;

struct Row<'a> {
    id: &'a ObjectId,
    entry: &'a Entry,
    /// The health is told in the colour of this state, and sorted by it.
    colour: State,
    icon: Icon,
    health: &'a str,
    why: &'a str,
    link: Option<Address>,
}

pub fn draw(cx: &Context, instance: &Instance, details: &Details) -> Markup {
    let read = details.objects.as_deref();
    let mut waves = BTreeMap::<_, Vec<_>>::new();
    for (id, entry) in instance.status.inventory.iter().flat_map(|it| &it.entries) {
        let mut row = row(id, entry, read.and_then(|it| it.as_ref().ok()?.get(id)));
        row.link = manifest(instance, id);
        if read.is_some_and(Result::is_err) {
            (row.icon, row.health) = (Icon::Question, "Unknown");
        }
        // An instance of that name in another cluster is not the one that we know.
        if let Some(child) = cx.fleet.instance(id).filter(|_| instance.spec.kube_config.is_none()) {
            row = of_child(&row, child);
        }
        waves.entry(entry.wave).or_default().push(row);
    }
    for rows in waves.values_mut() {
        rows.sort_by_key(|row| row.colour);
    }
    let most = if details.shows_all { usize::MAX } else { MOST };
    let count: usize = waves.values().map(Vec::len).sum();
    html! {
        section #objects .panel {
            header { h2 { "Objects " span.faint { (count) } } }
            @if count == 0 {
                (note("It has applied no object."))
            } @else if let Some(Err(error)) = read {
                div.about { p { "Their health cannot be read." } (message(&error.0)) }
            }
            @for (wave, rows) in &waves {
                @if waves.len() > 1 || *wave != 0 { h3 { "Wave " (wave) } }
                ul.rows id={ "wave/" (wave) } {
                    @for row in rows.iter().take(most) { (draw_row(instance, row)) }
                }
                @if let more @ 1.. = rows.len().saturating_sub(most) {
                    (show_all(instance, "objects", more))
                }
            }
        }
    }
}

fn row<'a>(id: &'a ObjectId, entry: &'a Entry, health: Option<&'a ObjectHealth>) -> Row<'a> {
    let (colour, icon, health, why) = match (health, entry.state) {
        (None, _) => (State::Suspended, Icon::Turning, "Reading…", ""),
        (Some(ObjectHealth::Healthy), _) => (State::Ready, Icon::Check, "Healthy", ""),
        (Some(ObjectHealth::InProgress(why)), _) => {
            (State::Progressing, Icon::Turning, "In progress", why.as_str())
        }
        (Some(ObjectHealth::Unhealthy(why)), _) => {
            (State::Failing, Icon::Cross, "Unhealthy", why.as_str())
        }
        (Some(ObjectHealth::Unreadable(why)), _) => {
            (State::Suspended, Icon::Question, "Unknown", why.as_str())
        }
        (Some(ObjectHealth::NotFound), None) => (State::Failing, Icon::Cross, "Missing", ""),
        (Some(ObjectHealth::NotFound), Some(_)) => (State::Suspended, Icon::Minus, "Absent", ""),
    };
    Row { id, entry, colour, icon, health, why, link: None }
}

fn of_child<'a>(row: &Row<'a>, child: &'a Instance) -> Row<'a> {
    let state = State::of(child);
    let why = if state == State::Ready { "" } else { words::explain(child, state).0 };
    let link = Some(Address::instance(&child.name));
    Row { colour: state, icon: Icon::of(state), health: state.label(child), why, link, ..*row }
}

fn draw_row(instance: &Instance, row: &Row) -> Markup {
    let Row { id, entry, colour, icon, health, why, link } = row;
    let remark = entry.state.map(|state| match state {
        EntryState::Pending => "not applied yet",
        EntryState::Completed => "has run",
        EntryState::Skipped => "skipped",
        EntryState::Stale => "to be pruned",
    });
    let is_drifted = instance.status.drift.iter().flatten().any(|it| it.object == id.to_string());
    let name =
        html! { @if !id.namespace.is_empty() { span.namespace { (id.namespace) "/" } } (id.name) };
    html! {
        li id={ "object/" (id.kind.group) "/" (id) } {
            span.kind title=(id.kind.group) { (id.kind.kind) }
            div {
                @if let Some(link) = link { a.name href=(link) { (name) } } @else { span.name { (name) } }
                @if let Some(remark) = remark { " " span.tag { (remark) } }
                @if let Some(release) = entry.release { " " span.tag { "at release " (release) } }
                @if is_drifted { " " span.tag.drifted { "drifted" } }
                @if !why.is_empty() { p.cause.(tone(*colour)) { (why) } }
            }
            span.health.(tone(*colour)) { (icon) (health) }
        }
    }
}
