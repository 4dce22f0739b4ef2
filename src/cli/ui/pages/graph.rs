//! Draws the graph of the fleet as SVG.

use std::{cmp::Ordering, collections::BTreeMap};

use maud::{Markup, html};

use super::{
    Context,
    icons::Icon,
    parts::{self, tone},
};
use crate::{
    cli::{
        output::shorten_hashes,
        ui::{
            address::Address,
            filter::Filter,
            graph::{
                Edge, Graph, Node, Relation,
                layout::{Place, places},
            },
            state::{State, deployed_revision},
        },
    },
    instances::Instance,
    object::ObjectId,
    text::counted,
};

const WIDTH: usize = 224;
const HEIGHT: usize = 70;
const COLUMN_GAP: usize = 48;
const ROW_GAP: usize = 16;
/// This leaves room for an edge that leads back to the first column.
const MARGIN: usize = 24;
/// A graph up to this width is made to fit the page. A wider one scrolls.
const WIDEST_TO_SHRINK: usize = 1400;
/// A browser is slow with more, and a person is lost.
const MOST_NODES: usize = 1500;
const MOST_EDGES: usize = 5000;

/// What a node says.
struct Label {
    icon: Icon,
    /// A node without a state has no colour.
    state: Option<State>,
    title: String,
    subtitle: String,
    revision: String,
    /// This says how the revision stands to that of the source.
    progress: String,
    is_behind: bool,
    link: Option<Address>,
}

type BySource<'a> = BTreeMap<ObjectId, Vec<&'a Instance>>;

pub fn draw(cx: &Context, filter: &Filter, chosen: &[&Instance]) -> Markup {
    let Graph { nodes, edges } = Graph::of(chosen, &cx.fleet.instances.items);
    if nodes.len() > MOST_NODES || edges.len() > MOST_EDGES {
        let cure = "This graph is too large to draw. Search, or choose a state.";
        return html! { div.panel { (parts::note(cure)) } };
    }
    let places = places(nodes.len(), &edges);
    let (right, bottom) =
        places.iter().map(|it| corner(*it)).fold((0, 0), |a, b| (a.0.max(b.0), a.1.max(b.1)));
    let (width, height) = (right + WIDTH + MARGIN, bottom + HEIGHT + MARGIN);
    let mut in_reading_order: Vec<_> = places.iter().zip(&nodes).collect();
    in_reading_order.sort_by_key(|(place, _)| (place.row, place.column));
    let mut by_source = BySource::new();
    for instance in cx.fleet.instances.items.values() {
        by_source.entry(instance.source()).or_default().push(instance);
    }
    html! {
        figure #graph .panel {
            (legend())
            div.scroll tabindex="0" role="group" aria-label="Graph" {
                svg.shrinks[width <= WIDEST_TO_SHRINK] width=(width) height=(height)
                    viewBox={ "0 0 " (width) " " (height) }
                {
                    g {
                        @for Edge { from, to, relation } in &edges {
                            path.edge.(relation.as_ref()) d=(route(places[*from], places[*to])) {}
                        }
                    }
                    g {
                        @for (place, node) in in_reading_order {
                            (draw_node(*place, &label(cx, filter, &by_source, node)))
                        }
                    }
                }
            }
        }
    }
}

fn legend() -> Markup {
    let meanings = [
        (Relation::Source, "is the source of"),
        (Relation::Parent, "declares"),
        (Relation::Dependency, "comes before (dependsOn)"),
    ];
    html! {
        figcaption {
            @for (relation, meaning) in meanings {
                span {
                    svg width="28" height="8" aria-hidden="true" {
                        path.edge.(relation.as_ref()) d="M0 4h28" {}
                    }
                    (meaning)
                }
            }
            span { "A source counts the instances that have its revision." }
        }
    }
}

fn corner(Place { column, row }: Place) -> (usize, usize) {
    (MARGIN + column * (WIDTH + COLUMN_GAP), MARGIN + row * (HEIGHT + ROW_GAP))
}

/// An edge keeps to the gaps between the nodes, so that it never seems to end at another.
fn route(from: Place, to: Place) -> String {
    let ((from_x, from_y), (to_x, to_y)) = (corner(from), corner(to));
    let (start_x, start_y, end_y) = (from_x + WIDTH, from_y + HEIGHT / 2, to_y + HEIGHT / 2);
    let way = if to.column == from.column + 1 {
        let middle = start_x + COLUMN_GAP / 2;
        match to.row.cmp(&from.row) {
            Ordering::Greater => format!("H{}q8 0 8 8V{}q0 8 8 8", middle - 8, end_y - 8),
            Ordering::Less => format!("H{}q8 0 8-8V{}q0-8 8-8", middle - 16, end_y + 8),
            Ordering::Equal => String::new(),
        }
    } else {
        // It ends above the middle, apart from the edges that come from the column before.
        format!("h8V{}H{}V{}q0 6 6 6", to_y - ROW_GAP / 2, to_x - 16, to_y + 10)
    };
    format!("M{start_x} {start_y}{way}H{}m-5-4l5 4l-5 4", to_x - 2)
}

fn draw_node(place: Place, label: &Label) -> Markup {
    let (x, y) = corner(place);
    let Label { icon, state, title, subtitle, revision, progress, is_behind, link } = label;
    let content = html! {
        title { (title) "\n" (subtitle) "\n" (revision) " " (progress) }
        rect width=(WIDTH) height=(HEIGHT) rx="9" {}
        path.icon d=(icon.path()) transform="translate(12 11)" {}
        text.title x="35" y="24" { (fit(title, 22)) }
        text.subtitle x="12" y="42" { (fit(subtitle, 33)) }
        text.revision x="12" y="59" { (fit(revision, 29_usize.saturating_sub(progress.len()))) }
        text.progress.behind[*is_behind] x=(WIDTH - 12) y="59" text-anchor="end" { (progress) }
    };
    html! {
        g.node.(state.map_or("plain".to_owned(), tone)) transform={ "translate(" (x) " " (y) ")" } {
            @if let Some(link) = link { a href=(link) { (content) } } @else { (content) }
        }
    }
}

/// Cuts the middle out, since names and revisions often differ only at their end.
fn fit(text: &str, most: usize) -> String {
    let all: Vec<_> = text.chars().collect();
    if all.len() <= most {
        return text.to_owned();
    }
    let half = most.saturating_sub(1) / 2;
    all[..half].iter().chain(&['…']).chain(&all[all.len() - half..]).collect()
}

fn label(cx: &Context, filter: &Filter, by_source: &BySource, node: &Node) -> Label {
    match node {
        Node::Source(id) => of_source(cx, id, by_source.get(id).map_or(&[], Vec::as_slice)),
        Node::Instances(instances) => of_instances(cx, filter, instances),
        Node::Other(id) if id.kind.is_instance() => unlisted(cx, id),
        Node::Other(id) => Label { icon: Icon::Cluster, ..of_object(id) },
    }
}

fn unlisted(cx: &Context, id: &ObjectId) -> Label {
    let is_hidden = cx.fleet.hides(id);
    Label {
        icon: Icon::Question,
        state: (!is_hidden).then_some(State::Failing),
        revision: if is_hidden { "not visible from here" } else { "not found" }.to_owned(),
        ..of_object(id)
    }
}

fn of_object(id: &ObjectId) -> Label {
    Label {
        icon: Icon::Branch,
        state: None,
        title: id.name.clone(),
        subtitle: format!("{} · {}", id.kind.kind, id.namespace),
        revision: String::new(),
        progress: String::new(),
        is_behind: false,
        link: None,
    }
}

fn of_source(cx: &Context, id: &ObjectId, its: &[&Instance]) -> Label {
    let mut label = Label { link: Some(Address::Fleet(Filter::of_source(id))), ..of_object(id) };
    let Some(source) = cx.fleet.source(id) else {
        return Label { link: label.link, ..unlisted(cx, id) };
    };
    let state = source.failure.as_ref().map(|_| State::Failing);
    if let Some(state) = state.or(source.is_suspended.then_some(State::Suspended)) {
        let subtitle = format!("{} · {}", state.name(), label.subtitle);
        label = Label { icon: Icon::of(state), state: Some(state), subtitle, ..label };
    }
    let Some(newest) = source.revision.as_deref() else {
        return Label { revision: "no artifact".to_owned(), ..label };
    };
    let reached = its.iter().filter(|it| deployed_revision(it) == Some(newest)).count();
    let progress = format!("{reached} of {}", its.len());
    Label { revision: shorten_hashes(newest), progress, is_behind: reached < its.len(), ..label }
}

fn of_instances(cx: &Context, filter: &Filter, instances: &[&Instance]) -> Label {
    let first = instances[0];
    let (state, source, deployed) = (State::of(first), first.source(), deployed_revision(first));
    let (title, place, link) = if instances.len() == 1 {
        (first.name.name.clone(), first.name.namespace.clone(), Address::instance(&first.name))
    } else {
        let filter = Filter { source: Some(source.to_string()), ..filter.with_state(Some(state)) };
        (
            counted(instances.len(), "instance"),
            format!("such as {}", first.name.name),
            Address::Fleet(filter),
        )
    };
    let newest = cx.fleet.newest_revision(first);
    let is_behind = newest.is_some() && newest != deployed;
    Label {
        icon: Icon::of(state),
        state: Some(state),
        title,
        subtitle: format!("{} · {place}", state.label(first)),
        revision: deployed.map_or("no revision yet".to_owned(), shorten_hashes),
        progress: newest.map_or("", |_| if is_behind { "behind" } else { "newest" }).to_owned(),
        is_behind,
        link: Some(link),
    }
}
