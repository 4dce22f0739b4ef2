//! Gathers what an address shows, and has its page drawn.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    App,
    action::Action,
    address::{Address, InstanceView},
    pages::{self, Context, Details, Document, Page},
    read::Access,
};
use crate::instances::Instance;

pub fn render(app: &App, address: &Address) -> Document {
    let fleet = app.reader.fleet();
    let cx = &Context { site: &app.site, fleet: &fleet, address, now: Timestamp::now() };
    let page = match address {
        _ if fleet.instances.access != Access::Listed => pages::unlisted(cx),
        Address::Fleet(filter) => pages::fleet(cx, filter),
        Address::Graph(filter) => pages::fleet_graph(cx, filter),
        Address::Policies => pages::policies(cx),
        Address::Instance(name, view) => match fleet.instances.items.get(name) {
            Some(instance) => of_instance(app, cx, instance, view),
            None => pages::missing(cx, name),
        },
    };
    page.in_site(&app.site, Some(cx))
}

fn of_instance(app: &App, cx: &Context, instance: &Arc<Instance>, view: &InstanceView) -> Page {
    let reader = &app.reader;
    let may_act =
        if app.site.is_read_only { Some(false) } else { reader.may_patch(&instance.name) };
    let page = match view {
        InstanceView::Overview { run, shows_all } => {
            let details = Details {
                objects: reader.objects(&instance.name),
                events: reader.events(&instance.name),
                run: run.and_then(|it| app.runs.get(it)).filter(|it| it.instance == instance.name),
                may_act: may_act == Some(true),
                shows_all: *shows_all,
            };
            pages::instance(cx, instance, &details)
        }
        InstanceView::Diff { from, to, object } => {
            let diff = reader.release_diff(instance, *from, *to);
            pages::release_diff(cx, instance, (*from, *to), diff.as_deref(), object.as_deref())
        }
        InstanceView::Plan { object } => {
            let diff = reader.plan_diff(instance);
            pages::plan(instance, diff.as_deref(), object.as_deref(), may_act == Some(true))
        }
        InstanceView::Confirm(_) if app.site.is_read_only => pages::read_only(),
        InstanceView::Confirm(_) if may_act == Some(false) => pages::may_only_view(instance),
        InstanceView::Confirm(action) => {
            let diff = match action {
                Action::Approve { .. } | Action::Unpin { .. } => reader.plan_diff(instance),
                Action::Rollback { to, .. } => {
                    reader.release_diff(instance, instance.status.release, *to)
                }
                _ => None,
            };
            pages::confirm(cx, instance, action, diff.as_deref())
        }
    };
    Page { is_loading: page.is_loading || may_act.is_none(), ..page }
}
