//! The policies, each with its violators and exemptions.

use std::collections::BTreeSet;

use jiff::Timestamp;
use maud::{Markup, html};

use super::{
    Context, Page,
    icons::Icon,
    notices,
    parts::{self, badge_with, instance_link, message, note, prose, revision, strip},
    words,
};
use crate::{
    api::{ConditionKind, Exemption, ListedViolation, PolicySpec},
    cli::ui::{
        address::Address,
        filter::Filter,
        read::{Access, Policy},
        state::State,
    },
    instances::Instance,
    policy::Exemptions,
    text::{counted, short_list},
};

const MOST_VIOLATORS: usize = 20;
const MOST_OF_ONE: usize = 5;
/// An exemption that ends within so many hours stands out.
const SOON: i64 = 7 * 24;

pub fn policies(cx: &Context) -> Page {
    let listing = &cx.fleet.policies;
    // Someone who may not list the policies still learns their names from the violations.
    let violations =
        cx.fleet.instances.items.values().flat_map(|it| it.status.violations.iter().flatten());
    let mut names: BTreeSet<_> = violations.map(|it| it.policy.as_deref()).collect();
    names.extend(listing.items.keys().map(|name| Some(name.name.as_str())));
    let mut all: Vec<_> = names.into_iter().map(|name| Listed::of(cx, name)).collect();
    all.sort_by_key(|it| {
        (it.failure().is_none(), it.violators().next().is_none(), it.name.is_none())
    });

    let remark = match &listing.access {
        Access::Forbidden(_) => Some(
            "You may not list CuePolicies, so only those show here that your instances violate. \
             Listing them needs the ClusterRole `cue-view` for the whole cluster.",
        ),
        Access::NotServed => {
            Some("This cluster does not serve CuePolicy. `flux-cue install` adds it.")
        }
        Access::Loading => Some("Reading the policies…"),
        Access::Listed => None,
    };
    let main = if all.is_empty() {
        let about = "A CuePolicy judges what the instances are about to apply, by a schema in CUE.";
        let text = remark.unwrap_or(about);
        notices::notice(Icon::Shield, "No policy to show", &html! { p { (prose(text)) } })
    } else {
        html! {
            div #heading { h1 { "Policies" } }
            @if let Some(remark) = remark { (strip(State::Suspended, prose(remark))) }
            @for listed in &all { (draw(cx, listed)) }
        }
    };
    Page::new("Policies", main).loading_if(listing.access == Access::Loading)
}

struct Listed<'a> {
    /// The instances' own schemas have none.
    name: Option<&'a str>,
    policy: Option<&'a Policy>,
    /// These have a violation of it, exempt or not.
    instances: Vec<(&'a Instance, Vec<&'a ListedViolation>)>,
}

impl<'a> Listed<'a> {
    fn of(cx: &'a Context, name: Option<&'a str>) -> Self {
        let policy = cx.fleet.policies.items.iter().find(|(key, _)| Some(&*key.name) == name);
        let instances = cx.fleet.instances.items.values().filter_map(|instance| {
            let all = instance.status.violations.iter().flatten();
            let its: Vec<_> = all.filter(|it| it.policy.as_deref() == name).collect();
            (!its.is_empty()).then_some((&**instance, its))
        });
        let mut instances: Vec<_> = instances.collect();
        instances.sort_by_key(|(_, its)| its.iter().all(|it| it.exemption.is_some()));
        Self { name, policy: policy.map(|(_, policy)| &**policy), instances }
    }

    fn violators(&self) -> impl Iterator<Item = &Instance> {
        let bound =
            self.instances.iter().filter(|(_, its)| its.iter().any(|it| it.exemption.is_none()));
        bound.map(|(instance, _)| *instance)
    }

    /// Says why the policy is not Ready.
    fn failure(&self) -> Option<&str> {
        let policy = self.policy?;
        let ready =
            policy.status.conditions.iter().find(|it| it.type_ == ConditionKind::Ready.as_ref());
        match (&policy.spec, ready) {
            (Err(why), _) => Some(why),
            (_, None) => Some("No controller has loaded it yet."),
            (_, Some(ready)) => (ready.status != "True").then_some(&ready.message),
        }
    }
}

fn draw(cx: &Context, listed: &Listed) -> Markup {
    let spec = listed.policy.and_then(|policy| policy.spec.as_ref().ok());
    let violators = listed.violators().count();
    let in_cluster =
        listed.policy.and_then(|it| usize::try_from(it.status.violating_instances?).ok());
    let unseen = in_cluster
        .filter(|_| cx.fleet.instances.namespace.is_some())
        .unwrap_or(0)
        .saturating_sub(violators);
    html! {
        section.panel.policy id={ "policy/" (listed.name.unwrap_or_default()) } {
            header {
                h2 { (listed.name.unwrap_or("The instances' own schemas")) }
                (badges(listed.failure().is_none(), violators + unseen))
            }
            div.about {
                @if let Some((policy, spec)) = listed.policy.zip(spec) { (about(policy, spec)) }
                @if listed.name.is_none() {
                    p.faint { (prose("An instance may judge its objects by `spec.validate`.")) }
                }
                @if let Some(why) = listed.failure() { (message(why)) }
            }
            (violations(listed))
            @if unseen > 0 {
                (note(format!("It has {} in other namespaces.", counted(unseen, "violator"))))
            }
            @if let Some(spec) = spec.filter(|spec| !spec.exemptions.is_empty()) {
                h3 { "Exemptions" }
                ul.rows.exemptions { @for it in &spec.exemptions { (exemption(cx, it)) } }
            }
        }
    }
}

/// A policy that is not Ready may have judged nothing, so its lack of violators is no good news.
fn badges(is_ready: bool, violators: usize) -> Markup {
    html! {
        span.badges {
            @if !is_ready { (badge_with(State::Failing, Icon::Cross, "Not Ready")) }
            @if violators > 0 {
                (badge_with(State::Violating, Icon::Shield, &counted(violators, "violator")))
            } @else if is_ready {
                (badge_with(State::Ready, Icon::Check, "No violator"))
            }
        }
    }
}

fn about(policy: &Policy, spec: &PolicySpec) -> Markup {
    let kinds = short_list(spec.kinds.iter().map(|it| &it.kind));
    html! {
        p { strong { (spec.mode) ". " } (words::of_mode(spec.mode)) }
        p.faint {
            "It judges "
            @if kinds.is_empty() { "every kind" } @else { (kinds) }
            @match spec.selector().map(|it| it.to_string()).ok().filter(|it| !it.is_empty()) {
                Some(selector) => { " in the namespaces with " code { (selector) } },
                None => " in every namespace",
            }
            ", by " code { (spec.schema) } " of " (spec.source_ref.id(""))
            @if let Some(loaded) = &policy.status.revision { " at " (revision(loaded)) }
            "."
        }
    }
}

fn violations(listed: &Listed) -> Markup {
    let all = Filter {
        policy: listed.name.map(str::to_owned),
        state: Some(State::Violating),
        ..Filter::default()
    };
    html! {
        @if !listed.instances.is_empty() {
            h3 { "Violations" }
            ul.rows.violators {
                @for (instance, its) in listed.instances.iter().take(MOST_VIOLATORS) {
                    (violator(instance, its))
                }
            }
        }
        @if let more @ 1.. = listed.instances.len().saturating_sub(MOST_VIOLATORS) {
            (note(html! {
                "There are " (more) " more. "
                a href=(Address::Fleet(all)) { "Show the violators in the fleet" }
            }))
        }
    }
}

fn violator(instance: &Instance, violations: &[&ListedViolation]) -> Markup {
    html! {
        li {
            div { (instance_link(&instance.name)) }
            div {
                @for it in violations.iter().take(MOST_OF_ONE) {
                    div.violation { (parts::violation(it)) }
                }
                @if let more @ 1.. = violations.len().saturating_sub(MOST_OF_ONE) {
                    p.faint { "and " (more) " more" }
                }
            }
        }
    }
}

fn exemption(cx: &Context, exemption: &Exemption) -> Markup {
    let globs = [&exemption.kind, &exemption.namespace, &exemption.name]
        .map(|it| it.as_deref().unwrap_or("*"));
    let expiry = Exemptions::expiry(exemption);
    html! {
        li {
            div {
                p.object { (globs.join("/")) }
                p.detail { (exemption.reason) }
                @if let Err(why) = &expiry { p.detail { strong { (why) } } }
            }
            div.expiry {
                @match expiry {
                    Err(_) => (badge_with(State::Failing, Icon::Cross, "Invalid")),
                    Ok(None) => span.faint { "Never expires" },
                    Ok(Some(end)) => (expires(end, cx.now)),
                }
            }
        }
    }
}

fn expires(end: Timestamp, now: Timestamp) -> Markup {
    let left = format!("Expires in {}", words::span(now, end));
    html! {
        @if end <= now {
            (badge_with(State::Suspended, Icon::Minus, &format!("Expired {}", words::ago(end, now))))
        } @else if end.duration_since(now).as_hours() < SOON {
            (badge_with(State::Pending, Icon::Clock, &left))
        } @else {
            span { (left) }
        }
        p.faint { (parts::time(end, &end.strftime("%F %R UTC").to_string())) }
    }
}
