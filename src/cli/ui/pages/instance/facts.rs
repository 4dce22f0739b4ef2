//! An instance's conditions, where it comes from and goes to, and its neighbours in the graph.

use maud::{Markup, html};

use crate::{
    cli::ui::{
        address::Address,
        filter::Filter,
        graph::{Upstream, dependencies, parent},
        pages::{
            Context,
            icons::Icon,
            parts::{ago, badge, badge_with, instance_link, revision},
            words,
        },
        state::State,
    },
    instances::Instance,
};

const MOST_NEIGHBOURS: usize = 10;

pub fn conditions(cx: &Context, instance: &Instance) -> Markup {
    html! {
        @if !instance.status.conditions.is_empty() {
            section #conditions .panel {
                header { h2 { "Conditions" } }
                ul.rows {
                    @for it in &instance.status.conditions {
                        li { details id={ "condition/" (it.type_) } {
                            summary {
                                (words::of_condition(it))
                                span.faint { (it.type_) "=" (it.status) }
                            }
                            p.detail { (it.message) }
                            p.faint { (it.reason) " · " (ago(cx, it.last_transition_time.0)) }
                        } }
                    }
                }
            }
        }
    }
}

pub fn draw(cx: &Context, instance: &Instance) -> Markup {
    let (spec, all) = (&instance.spec, &cx.fleet.instances.items);
    let folders = [&spec.root, &spec.path].map(|it| it.trim_start_matches("./").trim_matches('/'));
    let folders: Vec<_> = folders.into_iter().filter(|it| !["", "."].contains(it)).collect();
    let remote = instance.status.target.as_ref().filter(|_| spec.kube_config.is_some());
    let parent: Vec<_> = parent(instance, all).map(Upstream::Instance).into_iter().collect();
    let dependants = all.values().filter(|other| {
        other.name != instance.name && other.dependencies().any(|it| instance.is_in(&it))
    });
    let dependants: Vec<_> = dependants.map(|it| Upstream::Instance(&it.name)).collect();
    html! {
        section #facts .panel {
            header { h2 { "Details" } }
            dl {
                dt { "Source" }
                dd { (source(cx, instance)) }
                @if !folders.is_empty() { dt { "Path" } dd { code { (folders.join("/")) } } }
                @if let Some(remote) = remote { dt { "Cluster" } dd { (remote.server) } }
                @if let Some(name) = &spec.service_account_name { dt { "Account" } dd { (name) } }
                (neighbours(cx, "Declared by", &parent))
                (neighbours(cx, "Depends on", &dependencies(instance, all)))
                (neighbours(cx, "Needed by", &dependants))
                @if let Some(created) = &instance.metadata.creation_timestamp {
                    dt { "Created" }
                    dd { (ago(cx, created.0)) }
                }
            }
        }
    }
}

fn source(cx: &Context, instance: &Instance) -> Markup {
    let id = instance.source();
    html! {
        a href=(Address::Graph(Filter::of_source(&id))) { (id) }
        @if let Some(newest) = cx.fleet.newest_revision(instance) {
            p.faint { "at " (revision(newest)) }
        }
        @if cx.fleet.source(&id).is_some_and(|it| it.is_suspended) {
            (badge_with(State::Suspended, Icon::Pause, "Suspended"))
        }
        @if cx.fleet.hides(&id) { p.faint { "You may not list it." } }
    }
}

fn neighbours(cx: &Context, relation: &str, all: &[Upstream]) -> Markup {
    html! {
        @if !all.is_empty() {
            dt { (relation) }
            dd {
                @for it in all.iter().take(MOST_NEIGHBOURS) { p { (neighbour(cx, it)) } }
                @if let more @ 1.. = all.len().saturating_sub(MOST_NEIGHBOURS) {
                    p.faint { "and " (more) " more" }
                }
            }
        }
    }
}

fn neighbour(cx: &Context, neighbour: &Upstream) -> Markup {
    html! {
        @match neighbour {
            Upstream::Instance(name) => {
                (instance_link(name))
                @if let Some(it) = cx.fleet.instances.items.get(name) {
                    @if State::of(it) != State::Ready { " " (badge(it, State::of(it))) }
                }
            },
            Upstream::Source(id) | Upstream::Other(id) => {
                (id)
                @if id.kind.is_instance() && !cx.fleet.hides(id) {
                    " " (badge_with(State::Failing, Icon::Question, "Not found"))
                }
            },
        }
    }
}
