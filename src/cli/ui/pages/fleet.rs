//! The fleet: the counts and the search, above a table of the instances or their graph.

use std::{collections::BTreeSet, sync::Arc};

use maud::{Markup, html};
use strum::IntoEnumIterator;

use super::{
    Context, Page, graph,
    icons::Icon,
    notices,
    parts::{self, badges, instance_link, revision, strip, tone},
    words,
};
use crate::{
    api::Reason,
    cli::{
        output::shorten_hashes,
        ui::{
            address::Address,
            filter::Filter,
            state::{State, deployed_revision},
        },
    },
    instances::Instance,
    text::{counted, head, short_list},
};

const ROWS: usize = 200;
const MOST_SOURCES: usize = 5;
const LONGEST_MESSAGE: usize = 300;

/// Makes the address of the present view, for another filter.
type View = fn(Filter) -> Address;

pub fn fleet(cx: &Context, filter: &Filter) -> Page {
    around(cx, filter, Address::Fleet, |chosen| table(cx, filter, chosen))
}

pub fn fleet_graph(cx: &Context, filter: &Filter) -> Page {
    around(cx, filter, Address::Graph, |chosen| graph::draw(cx, filter, &chosen))
}

fn around<'a>(
    cx: &'a Context,
    filter: &Filter,
    view: View,
    content: impl FnOnce(Vec<&'a Instance>) -> Markup,
) -> Page {
    let all = &cx.fleet.instances.items;
    if all.is_empty() {
        return notices::no_instances(cx);
    }
    let in_any_state = filter.with_state(None);
    let found: Vec<_> = all
        .values()
        .map(Arc::as_ref)
        .filter(|it| in_any_state.matches(it, cx.fleet.newest_revision(it)))
        .collect();
    let chosen: Vec<_> = found.iter().copied().filter(|it| filter.matches_state(it)).collect();
    let main = html! {
        h1.unseen { "Fleet" }
        (counts(filter, view, &found))
        (sources(cx, view, &found))
        (toolbar(filter, view))
        section #instances aria-label="Instances" {
            @if chosen.is_empty() {
                div.panel { (parts::note(html! {
                    "No instance matches. " a href=(view(Filter::default())) { "Show all " (all.len()) }
                })) }
            } @else {
                (content(chosen))
            }
        }
    };
    let failing = all.values().filter(|it| State::Failing.holds_for(it)).count();
    Page::new(
        if failing == 0 { "Fleet".to_owned() } else { format!("{failing} failing · Fleet") },
        main,
    )
}

fn counts(filter: &Filter, view: View, found: &[&Instance]) -> Markup {
    let current = |state| (filter.state == state).then_some("true");
    html! {
        nav #counts aria-label="Filter by state" {
            a.count href=(view(filter.with_state(None))) aria-current=[current(None)] {
                strong { (found.len()) } " " span { "All" }
            }
            @for state in State::iter() {
                @let count = found.iter().filter(|it| state.holds_for(it)).count();
                a.count.(tone(state)).none[count == 0] href=(view(filter.with_state(Some(state))))
                    aria-current=[current(Some(state))]
                {
                    strong { (count) } " " span { (Icon::of(state)) (state.name()) }
                }
            }
        }
    }
}

/// An instance stays Ready while its source fails, though no commit reaches it any more.
fn sources(cx: &Context, view: View, found: &[&Instance]) -> Markup {
    let all: BTreeSet<_> = found.iter().map(|instance| instance.source()).collect();
    let failure = |id| Some((id, cx.fleet.source(id)?.failure.clone()?));
    let failing: Vec<_> = all.iter().filter_map(failure).collect();
    let hidden = short_list(all.iter().filter(|id| cx.fleet.hides(id)));
    html! {
        div #sources {
            @for (id, why) in failing.iter().take(MOST_SOURCES) {
                (strip(State::Failing, html! {
                    a href=(view(Filter::of_source(id))) { (id) } " is not Ready, so new commits may not arrive: "
                    (head(why, LONGEST_MESSAGE))
                }))
            }
            @if let more @ 1.. = failing.len().saturating_sub(MOST_SOURCES) {
                (strip(State::Failing, format!("The same goes for {}.", counted(more, "more source"))))
            }
            @if !hidden.is_empty() {
                p.faint {
                    "You may not list " (hidden) ". So this page cannot tell whether that fails, "
                    "or which instances are behind it."
                }
            }
        }
    }
}

fn toolbar(filter: &Filter, view: View) -> Markup {
    let here = filter.with_state(filter.state);
    let chips = [
        ("source", &filter.source, Filter { source: None, ..here.clone() }),
        ("policy", &filter.policy, Filter { policy: None, ..here.clone() }),
    ];
    let views: [(_, View); 2] = [("Table", Address::Fleet), ("Graph", Address::Graph)];
    html! {
        div #toolbar {
            form #search role="search" action=(view(Filter::default()).path()) {
                (Icon::Search)
                input #words type="search" name="q" value=(filter.search)
                    autocomplete="off" spellcheck="false" aria-label="Search"
                    placeholder="Search names, labels, revisions, errors";
                @if let Some(state) = filter.state {
                    input type="hidden" name="state" value=(tone(state));
                }
                @for (name, value, _) in &chips {
                    @if let Some(value) = value { input type="hidden" name=(name) value=(value); }
                }
            }
            @for (name, value, without) in chips {
                @if let Some(value) = value {
                    a.chip href=(view(without)) title="Remove this filter" {
                        span { (name) " " (value) } span aria-hidden="true" { "×" }
                    }
                }
            }
            nav #views aria-label="View" {
                @for (name, other) in views {
                    @let address = other(here.clone());
                    @let is_current = address == view(here.clone());
                    a href=(address) aria-current=[is_current.then_some("page")] { (name) }
                }
            }
        }
    }
}

fn table(cx: &Context, filter: &Filter, mut chosen: Vec<&Instance>) -> Markup {
    chosen.sort_by_cached_key(|instance| State::of(instance));
    let pages = chosen.len().div_ceil(ROWS);
    let page = filter.page.unwrap_or(1).clamp(1, pages);
    let first = (page - 1) * ROWS;
    let shown = &chosen[first..chosen.len().min(first + ROWS)];
    let to_page = |page| Address::Fleet(Filter { page: Some(page), ..filter.clone() });
    html! {
        table #fleet .panel {
            thead { tr {
                th scope="col" { "Instance" }
                th scope="col" { "State" }
                th scope="col" { "Revision" }
                th scope="col" title="The time since its state last changed" { "Age" }
            } }
            tbody { @for instance in shown { (row(cx, instance)) } }
        }
        @if pages > 1 {
            nav #pager aria-label="Pages" {
                span.faint { (first + 1) "–" (first + shown.len()) " of " (chosen.len()) }
                @if page > 1 { a.button href=(to_page(page - 1)) rel="prev" { "Previous" } }
                @if page < pages { a.button href=(to_page(page + 1)) rel="next" { "Next" } }
            }
        }
    }
}

fn row(cx: &Context, instance: &Instance) -> Markup {
    let state = State::of(instance);
    let since = state.condition(instance).map(|it| it.last_transition_time.0);
    let created = instance.metadata.creation_timestamp.as_ref().map(|time| time.0);
    let since = since.or(created.filter(|_| state != State::Suspended));
    let deployed = deployed_revision(instance);
    let is_ahead = |newest: &&str| deployed.is_some_and(|deployed| deployed != *newest);
    let awaited = cx.fleet.newest_revision(instance).filter(is_ahead);
    let why = match (state, instance.status.pending_reason(), &instance.status.plan) {
        (State::Pending, Some(Reason::ApprovalRequired), Some(plan)) => plan.summary.to_string(),
        _ => head(&shorten_hashes(state.message(instance)), LONGEST_MESSAGE),
    };
    html! {
        tr id={ "row/" (instance.name) } {
            td.who {
                (instance_link(&instance.name))
                @if state != State::Ready {
                    p.why {
                        span.headline { (words::explain(instance, state).0) } " "
                        (why)
                    }
                }
            }
            td.state { (badges(instance)) }
            td.at {
                (deployed.map_or(html! { span.faint { "none yet" } }, revision))
                @if let Some(awaited) = awaited { p.behind { "behind " (revision(awaited)) } }
            }
            td.age { @if let Some(since) = since { (parts::time(since, &words::span(since, cx.now))) } }
        }
    }
}
