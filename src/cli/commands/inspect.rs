//! `flux-cue get`, `tree` and `events`.

use std::collections::HashMap;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Event;
use kube::{
    Api,
    api::{DynamicObject, ListParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};

use crate::{
    api::{CueInstance, EntryState, Instance, KIND},
    cli::{
        Answer, Result,
        args::{Get, GetFormat, Global},
        inventory::ConfigMapInventory,
        kube::{Kube, check_name, text},
        term::{self, BAD, BOLD, GOOD, ODD, cell, paint},
    },
    health::{Health, assess},
    object::NamespacedName,
    redact::Redactor,
    runtime::concurrently,
};

pub fn ready(object: &Value) -> &Value {
    object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|condition| condition["type"] == "Ready")
        .unwrap_or(&Value::Null)
}

pub async fn get(global: &Global, args: &Get) -> Result {
    let kube = Kube::connect(global).await?;
    args.name.iter().try_for_each(|name| check_name(name))?;
    let api = kube.api::<CueInstance>(Some(&*kube.namespace).filter(|_| !args.all_namespaces));
    let selector =
        args.name.as_ref().map(|name| format!("metadata.name={name}")).unwrap_or_default();
    let objects: Vec<_> = match list(&kube, args, &selector).await {
        Err(kube::Error::Api(status)) if status.code == 404 => {
            return Err("the cluster does not serve CueInstance; see `flux-cue install`".into());
        }
        listed => listed?,
    };
    let place = if args.all_namespaces {
        "any namespace".to_owned()
    } else {
        format!("namespace {}", kube.namespace)
    };
    match (&args.name, &objects[..], args.output) {
        (Some(name), [], _) if !args.watch => {
            return Err(format!("CueInstance {name} not found in {place}").into());
        }
        (_, [], GetFormat::Table) if !args.watch => {
            term::warn(&format!("no CueInstance in {place}"));
        }
        (_, _, GetFormat::Table) => {
            term::table(
                &[header(args)]
                    .into_iter()
                    .chain(objects.iter().map(|object| row(object, args)))
                    .collect::<Vec<_>>(),
            )?;
        }
        (Some(_), [_], _) | (_, _, GetFormat::Name) => {
            objects.iter().try_for_each(|object| print(object, args))?;
        }
        _ if args.watch => objects.iter().try_for_each(|object| print(object, args))?,
        _ => print(&json!({"apiVersion": "v1", "kind": "List", "items": objects}), args)?,
    }
    if args.watch {
        follow(api, &selector, &objects, args).await?;
    }
    Ok(Answer::Yes)
}

async fn follow(
    api: Api<DynamicObject>,
    selector: &str,
    listed: &[Value],
    args: &Get,
) -> Result<()> {
    let mut shown: HashMap<_, _> = listed
        .iter()
        .map(|object| (object["metadata"]["uid"].to_string(), row(object, args)))
        .collect();
    let mut changes =
        watcher(api, watcher::Config::default().fields(selector)).default_backoff().boxed();
    while !term::is_closed()
        && let Some(change) = changes.next().await
    {
        let object = match change {
            Ok(watcher::Event::Apply(object) | watcher::Event::InitApply(object)) => whole(&object),
            Ok(watcher::Event::Delete(object)) => {
                term::step(&format!("{} is gone", object.metadata.name.unwrap_or_default()));
                continue;
            }
            Ok(_) => continue,
            Err(error) => {
                term::warn(&crate::runtime::watch::text(&error));
                continue;
            }
        };
        let new = row(&object, args);
        if shown.insert(object["metadata"]["uid"].to_string(), new.clone()).as_ref() == Some(&new) {
            continue;
        }
        if args.output == GetFormat::Table {
            // It is aligned together with the rows above, and then printed alone.
            let all: Vec<_> =
                [header(args)].into_iter().chain(shown.values().cloned()).chain([new]).collect();
            term::show(term::aligned(&all)?.lines().last().unwrap_or_default())?;
        } else {
            print(&object, args)?;
        }
    }
    Ok(())
}

fn header(args: &Get) -> String {
    format!(
        "{}NAME\tREVISION\tSUSPENDED\tREADY\tMESSAGE",
        if args.all_namespaces { "NAMESPACE\t" } else { "" }
    )
}

/// A table needs little of each, so one instance that is too deep to parse does not hide the rest.
async fn list(kube: &Kube, args: &Get, selector: &str) -> kube::Result<Vec<Value>> {
    let (namespace, options) = (
        Some(&*kube.namespace).filter(|_| !args.all_namespaces),
        ListParams::default().fields(selector),
    );
    if matches!(args.output, GetFormat::Json | GetFormat::Yaml) {
        return Ok(kube
            .api::<CueInstance>(namespace)
            .list(&options)
            .await?
            .iter()
            .map(whole)
            .collect());
    }
    let instances = kube.store.api(namespace).list(&options).await?.into_iter().map(Instance::from);
    Ok(instances.map(|it| json!({"metadata": it.metadata, "spec": {"suspend": it.spec.suspend}, "status": it.status})).collect())
}

/// As kubectl shows it.
fn whole(object: &DynamicObject) -> Value {
    let mut object = json!(object);
    (object["apiVersion"], object["kind"]) = (crate::api::API_VERSION.into(), KIND.into());
    object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
    object
}

fn print(object: &Value, args: &Get) -> Result<()> {
    match args.output {
        GetFormat::Table => term::table(&[row(object, args)]),
        GetFormat::Name => term::data(&format!("{}\n", text(&object["metadata"]["name"]))),
        GetFormat::Json => term::data(&format!("{object:#}\n")),
        GetFormat::Yaml => {
            term::data(&format!("{}{}", if args.watch { "---\n" } else { "" }, term::yaml(object)?))
        }
    }
}

fn row(object: &Value, args: &Get) -> String {
    let (metadata, ready) = (&object["metadata"], ready(object));
    let namespace = if args.all_namespaces {
        format!("{}\t", text(&metadata["namespace"]))
    } else {
        String::new()
    };
    let status = match text(&ready["status"]) {
        "True" => paint(GOOD, "True"),
        "False" => paint(BAD, "False"),
        _ => paint(ODD, "Unknown"),
    };
    let suspended = if object["spec"]["suspend"] == true { "True" } else { "False" };
    let message = ready["message"]
        .as_str()
        .map_or("waiting for the controller".into(), |message| cell(&shorten(message)));
    let message = if message.chars().count() > 160 {
        message.chars().take(157).chain("...".chars()).collect()
    } else {
        message
    };
    format!(
        "{namespace}{}\t{}\t{suspended}\t{status}\t{message}",
        text(&metadata["name"]),
        cell(&shorten(text(&object["status"]["lastAppliedRevision"])))
    )
}

/// Cuts the hashes of revisions to eight digits, as `flux get` does.
fn shorten(text: &str) -> String {
    let parts = text.split(':').enumerate().map(|(index, part)| {
        let digits = part.bytes().take_while(u8::is_ascii_hexdigit).count();
        if index > 0 && digits >= 40 {
            format!("{}{}", &part[..8], &part[digits..])
        } else {
            part.to_owned()
        }
    });
    parts.collect::<Vec<_>>().join(":")
}

pub async fn tree(global: &Global, name: &str) -> Result {
    let kube = Kube::connect(global).await?;
    let record = if kube.store.read(&NamespacedName::new(&kube.namespace, name)).await?.is_none() {
        Some(ConfigMapInventory::open(&kube, name).await?)
    } else {
        None
    };
    let (title, inventory, cluster) =
        if let Some(record) = record.filter(ConfigMapInventory::exists) {
            (format!("{name}, applied with flux-cue"), record.inventory.clone(), kube.reader())
        } else {
            let instance = kube.instance(name).await?;
            (
                format!("{KIND}/{}", instance.name),
                instance.status.inventory.clone().unwrap_or_default(),
                kube.cluster_of(&instance, &mut Redactor::default()).await?,
            )
        };
    let rows = inventory.entries.iter().enumerate().map(async |(index, (id, entry))| {
        let health = match cluster
            .look_up(id, &entry.version)
            .await
            .map(|live| live.map(|live| assess(&id.kind, &live)))
        {
            Ok(Some(Health::Current)) => paint(GOOD, "healthy"),
            Ok(Some(Health::InProgress(why))) => paint(ODD, &cell(&why)),
            Ok(Some(Health::Failed(why))) => paint(BAD, &cell(&why)),
            Ok(None) if entry.state == Some(EntryState::Completed) => paint(GOOD, "cleaned up"),
            Ok(None) => paint(BAD, "not found"),
            Err(error) => paint(ODD, &cell(&error.to_string())),
        };
        let state =
            entry.state.map(|state| format!(" ({state:?})").to_lowercase()).unwrap_or_default();
        format!(
            "{} {}\t{health}{state}",
            if index + 1 == inventory.entries.len() { "└──" } else { "├──" },
            cell(&id.to_string())
        )
    });
    let rows = concurrently(8, rows).await;
    term::show(&paint(BOLD, &title))?;
    term::table(&rows).map(|()| Answer::Yes)
}

pub async fn events(global: &Global, name: &str) -> Result {
    let kube = Kube::connect(global).await?;
    check_name(name)?;
    let options = ListParams::default()
        .fields(&format!("involvedObject.kind={KIND},involvedObject.name={name}"));
    let mut events: Vec<_> = kube
        .api::<Event>(Some(&kube.namespace))
        .list(&options)
        .await?
        .items
        .iter()
        .map(|event| json!(event))
        .collect();
    if events.is_empty() {
        term::warn(&format!(
            "no events for CueInstance {}; Kubernetes keeps them for an hour",
            kube.instance(name).await?.name
        ));
        return Ok(Answer::Yes);
    }
    events.sort_by_key(|event| {
        (text(&event["lastTimestamp"]).to_owned(), text(&event["metadata"]["name"]).to_owned())
    });
    let mut rows = vec!["AGE\tTYPE\tREASON\tMESSAGE".to_owned()];
    for event in &events {
        let (mut lines, style) = (
            text(&event["message"]).lines().map(cell),
            if event["type"] == "Warning" { BAD } else { anstyle::Style::new() },
        );
        rows.push(format!(
            "{}\t{}\t{}\t{}",
            age(&event["lastTimestamp"]),
            paint(style, text(&event["type"])),
            cell(text(&event["reason"])),
            lines.next().unwrap_or_default()
        ));
        rows.extend(lines.map(|line| format!("\t\t\t{line}")));
    }
    term::table(&rows).map(|()| Answer::Yes)
}

fn age(time: &Value) -> String {
    let seconds = text(time)
        .parse()
        .map_or(0, |time| jiff::Timestamp::now().duration_since(time).as_secs().max(0));
    let (length, unit) = [(86400, 'd'), (3600, 'h'), (60, 'm')]
        .into_iter()
        .find(|(length, _)| seconds >= length * 2)
        .unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}
