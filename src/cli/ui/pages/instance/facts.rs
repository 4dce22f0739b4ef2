//! An instance's conditions, where it comes from and goes to, and its neighbours in the graph.

use maud::{Markup, html};

use crate::{
    cli::ui::{
        address::Address,
        filter::Filter,
        graph::{Upstream, dependencies, parent},
        pages::{
            Context,
            parts::{ago, badge, instance_link, revision},
            words,
        },
        state::State,
    },
    instances::Instance,
    object::NamespacedName,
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
                            summary { (words::of_condition(it)) span.faint { (it.type_) "=" (it.status) } }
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
    let (spec, source, all) = (&instance.spec, instance.source(), &cx.fleet.instances.items);
    let siblings = Filter { source: Some(source.to_string()), ..Filter::default() };
    let folders = [&spec.root, &spec.path].map(|it| it.trim_start_matches("./").trim_matches('/'));
    let path =
        folders.into_iter().filter(|it| !["", "."].contains(it)).collect::<Vec<_>>().join("/");
    let is_dependant = |other: &&_| Instance::dependencies(other).any(|it| instance.is_in(&it));
    let others = all.values().map(|it| &**it).filter(|it| it.name != instance.name);
    let dependants = others.filter(|it| is_dependant(it)).map(|it| Upstream::Instance(&it.name));
    html! {
        section #facts .panel {
            header { h2 { "Details" } }
            dl {
                dt { "Source" }
                dd {
                    a href=(Address::Graph(siblings)) { (source) }
                    @if let Some(known) = cx.fleet.source(&source) {
                        @if let Some(newest) = &known.revision { p.faint { "at " (revision(newest)) } }
                        @if known.is_suspended { (badge(State::Suspended)) }
                    }
                }
                @if !path.is_empty() { dt { "Path" } dd { code { (path) } } }
                @if let Some(target) = instance.status.target.as_ref().filter(|_| spec.kube_config.is_some()) {
                    dt { "Cluster" } dd { (target.server) }
                }
                @if let Some(account) = &spec.service_account_name { dt { "Account" } dd { (account) } }
                (neighbours(cx, "Declared by", &Vec::from_iter(parent(instance, all).map(Upstream::Instance))))
                (neighbours(cx, "Depends on", &dependencies(instance, all)))
                (neighbours(cx, "Needed by", &dependants.collect::<Vec<_>>()))
                @if let Some(created) = &instance.metadata.creation_timestamp { dt { "Created" } dd { (ago(cx, created.0)) } }
            }
        }
    }
}

fn neighbours(cx: &Context, relation: &str, all: &[Upstream]) -> Markup {
    let state = |name: &NamespacedName| cx.fleet.instances.items.get(name).map(|it| State::of(it));
    html! {
        @if !all.is_empty() {
            dt { (relation) }
            dd {
                @for neighbour in all.iter().take(MOST_NEIGHBOURS) {
                    @match neighbour {
                        Upstream::Instance(name) => p {
                            (instance_link(name))
                            @if let Some(state) = state(name).filter(|it| *it != State::Ready) { " " (badge(state)) }
                        },
                        Upstream::Source(id) | Upstream::Other(id) => p { (id) },
                    }
                }
                @if let more @ 1.. = all.len().saturating_sub(MOST_NEIGHBOURS) { p.faint { "and " (more) " more" } }
            }
        }
    }
}
