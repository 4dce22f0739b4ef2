//! Finds what is wrong only among several instances.

use std::collections::BTreeMap;

use serde_json::Value;

use super::finding::{Check, Finding, Level};
use crate::{
    api::{KIND, Spec},
    apply::normalize,
    cli::review::{
        InstanceId, Repository, Reviewed, clusters::ClusterName, declaration::Declaration,
        repository::placed,
    },
    instances::shortest_cycle,
    object::{GROUP, NamespacedName, ObjectDirective, ObjectId},
    openapi::Schemas,
};

/// Finds each object that two instances declare differently in one cluster.
pub fn conflicts(
    repository: &Repository,
    schemas: &BTreeMap<ClusterName, Schemas>,
) -> Vec<Finding> {
    let mut first_of = BTreeMap::new();
    let mut findings = Vec::new();
    for (instance, target, built) in repository.builds() {
        let is_marked = |it: &Declaration, mark: ObjectDirective| {
            mark.is_set_on(&it.object, built.context.spec.marks())
        };
        // An instance that only creates an object, or leaves it alone, contests nothing.
        let applied = built.objects.iter().filter(|it| {
            !is_marked(it, ObjectDirective::Ignored)
                && !is_marked(it, ObjectDirective::IfNotPresent)
        });
        for declaration in applied {
            let id = placed(&declaration.id, &schemas[&target]);
            let (owner, first) =
                *first_of.entry((target.clone(), id.clone())).or_insert((instance, declaration));
            if owner == instance {
                continue;
            }
            let [one, other] = [first, declaration].map(|it| as_applied(&id, it));
            let Some(mut path) = first_difference(&one, &other) else { continue };
            if id.kind.is_secret() {
                path.truncate(1);
            }
            let place = first.place().map_or_else(|| first.origin.to_string(), |it| it.to_string());
            let message = format!(
                "differs from what CueInstance {} declares at {place}; declare it in one instance, or alike in both",
                owner.name
            );
            let finding = Finding::new(Check::Ownership, Level::Error, message);
            findings.push(Finding {
                object: Some(id),
                ..finding.about(declaration, &path).of(instance)
            });
        }
    }
    findings
}

/// Returns the object as the server would get it.
pub fn as_applied(id: &ObjectId, declaration: &Declaration) -> Value {
    let mut object = declaration.object.clone();
    normalize(&id.kind, &mut object);
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|key, field| match key.as_str() {
            "namespace" => !id.namespace.is_empty(),
            "labels" => field.as_object().is_none_or(|labels| !labels.is_empty()),
            _ => true,
        });
    }
    object
}

fn first_difference(one: &Value, other: &Value) -> Option<Vec<String>> {
    let below =
        |step: String, one, other| Some([vec![step], first_difference(one, other)?].concat());
    match (one, other) {
        _ if one == other => None,
        (Value::Object(ones), Value::Object(others)) => {
            let mut keys = others.keys().chain(ones.keys());
            keys.find_map(|key| below(key.clone(), &one[key], &other[key])).or(Some(Vec::new()))
        }
        (Value::Array(ones), Value::Array(others)) if ones.len() == others.len() => {
            (0..ones.len()).find_map(|index| below(index.to_string(), &one[index], &other[index]))
        }
        _ => Some(Vec::new()),
    }
}

/// Finds each entry of `spec.dependsOn` that names no instance, and each cycle once.
pub fn dependencies(repository: &Repository) -> Vec<Finding> {
    let edges: BTreeMap<_, _> =
        repository.instances.iter().rev().map(|it| (&it.candidate.id, depends_on(it))).collect();
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for id in edges.keys() {
        by_name.entry(&id.name).or_default().push(*id);
    }
    let mut findings = Vec::new();
    for (id, dependencies) in &edges {
        let Some(declaration) = repository.get(id).and_then(|it| it.candidate.declaration.as_ref())
        else {
            continue;
        };
        let find = |name: &NamespacedName| -> Option<&InstanceId> {
            let alike = by_name.get(name)?.iter().filter(|it| it.cluster.may_be(&id.cluster));
            alike.max_by_key(|it| it.cluster == id.cluster).copied()
        };
        let mut report = |index: &usize, message| {
            let finding = Finding::new(Check::Dependency, Level::Error, message);
            findings.push(
                finding.about(declaration, &["spec", "dependsOn", &index.to_string()]).of(id),
            );
        };
        for (index, name) in dependencies {
            let wanted = ObjectId::new(GROUP, KIND, &name.namespace, &name.name);
            if find(name).is_none() && repository.catalog.find(&wanted, &id.cluster, None).is_none()
            {
                report(
                    index,
                    format!(
                        "there is no CueInstance {name}; if another repository declares it, give it with --data"
                    ),
                );
            }
        }
        let next = |name: &NamespacedName| {
            let dependencies = find(name).into_iter().flat_map(|found| &edges[found]);
            dependencies.map(|(_, name)| name.clone()).collect()
        };
        let cycle = shortest_cycle(&id.name, next).filter(|it| it.iter().min() == Some(&id.name));
        if let Some(mut cycle) = cycle {
            cycle.push(id.name.clone());
            let names: Vec<_> = cycle.iter().map(ToString::to_string).collect();
            if let Some((index, _)) = dependencies.iter().find(|(_, name)| *name == cycle[1]) {
                report(index, format!("makes a cycle: {}", names.join(" → ")));
            }
        }
    }
    findings
}

/// Returns the instances that one depends on, each with its index in the list.
fn depends_on(Reviewed { candidate, .. }: &Reviewed) -> Vec<(usize, NamespacedName)> {
    let spec = candidate.declaration.as_ref().map(|it| it.object["spec"].clone());
    let spec: Spec = spec.and_then(|spec| serde_json::from_value(spec).ok()).unwrap_or_default();
    let named = spec.depends_on.iter().enumerate();
    let named =
        named.filter_map(|(index, it)| Some((index, it.instance(&candidate.id.name.namespace)?)));
    named.filter(|(_, name)| !name.to_string().contains("${")).collect()
}
