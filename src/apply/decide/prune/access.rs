//! Which stale objects give an instance its access to the cluster, and so must outlive its others.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    instances::Instance,
    object::{NamespacedName, ObjectId},
};

/// Returns what the account's own rights may rest on: itself, the bindings that name it, the
/// roles, and the Namespaces of all these. `bindings` are the live ones among the stale objects. Any
/// role counts, since a binding that is not stale may grant it.
pub fn of_own_account(
    account: &NamespacedName,
    stale: &BTreeSet<ObjectId>,
    bindings: &[(&ObjectId, Value)],
) -> BTreeSet<ObjectId> {
    let mut needed = BTreeSet::from([ObjectId::service_account(account)]);
    for (id, live) in bindings {
        let mut subjects = live["subjects"].as_array().into_iter().flatten();
        if subjects.any(|subject| includes(subject, &id.namespace, account)) {
            needed.insert((*id).clone());
        }
    }
    needed.extend(stale.iter().filter(|id| id.kind.is_role()).cloned());
    needed.retain(|id| stale.contains(id));
    let namespaces = needed.iter().map(|id| &id.namespace).chain([&account.namespace]);
    let namespaces: Vec<_> = namespaces.map(|name| ObjectId::namespace(name)).collect();
    needed.extend(namespaces.into_iter().filter(|id| stale.contains(id)));
    needed
}

/// `own` is the namespace of the binding.
fn includes(
    subject: &Value,
    own: &str,
    NamespacedName { namespace, name }: &NamespacedName,
) -> bool {
    let named = subject["name"].as_str().unwrap_or_default();
    match subject["kind"].as_str() {
        Some("ServiceAccount") => {
            named == name && subject["namespace"].as_str().unwrap_or(own) == namespace
        }
        Some("User") => named == format!("system:serviceaccount:{namespace}:{name}"),
        _ => {
            matches!(named, "system:authenticated" | "system:serviceaccounts")
                || named.strip_prefix("system:serviceaccounts:") == Some(namespace)
        }
    }
}

/// Returns the instance's account and the Secret or ConfigMap of its `kubeConfig`, with their Namespace.
pub fn credentials(instance: &Instance, default_account: Option<&String>) -> Vec<ObjectId> {
    let namespace = &instance.name.namespace;
    let account = instance.account(default_account).map(|name| ObjectId::service_account(&name));
    let config = instance.spec.kube_config.as_ref().map(|config| config.id(namespace));
    let home = (account.is_some() || config.is_some()).then(|| ObjectId::namespace(namespace));
    [account, config, home].into_iter().flatten().collect()
}

/// Returns what another instance may need in order to delete its objects. Nothing is read for this,
/// so all roles and bindings count if its account is stale, and else those of its namespace.
pub fn of_instance<'a>(
    instance: &Instance,
    default_account: Option<&String>,
    stale: &'a BTreeSet<ObjectId>,
) -> Vec<&'a ObjectId> {
    let credentials = credentials(instance, default_account);
    let mut needed: Vec<_> = credentials.iter().filter_map(|id| stale.get(id)).collect();
    if instance.spec.kube_config.as_ref().is_some_and(|config| config.config_map_ref.is_some()) {
        // The ConfigMap may name any account of the namespace.
        let is_account = |id: &&ObjectId| id.kind.pair() == ("", "ServiceAccount");
        let accounts = stale.iter().filter(is_account);
        needed.extend(accounts.filter(|id| id.namespace == instance.name.namespace));
    }
    if let Some(account) = instance.account(default_account) {
        let loses_account = stale.contains(&ObjectId::service_account(&account));
        let rights = stale.iter().filter(|id| id.kind.is_role() || id.kind.is_binding());
        needed.extend(rights.filter(|id| loses_account || id.namespace == account.namespace));
    }
    needed
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{config_map, instance, name, namespace};

    fn rbac(kind: &str, namespace: &str, name: &str) -> ObjectId {
        ObjectId::new("rbac.authorization.k8s.io", kind, namespace, name)
    }

    #[test]
    fn every_role_goes_last_and_a_binding_only_if_it_names_the_account() {
        let [binding, role] = ["RoleBinding", "Role"].map(|kind| rbac(kind, "apps", "a"));
        let always = [role, namespace("apps"), rbac("ClusterRole", "", "unbound")];
        let all: BTreeSet<_> = always.iter().chain([&binding]).cloned().collect();
        let stale = all.iter().cloned().chain([config_map("apps", "a")]).collect();
        for (kind, named, namespace, is_ours) in [
            ("ServiceAccount", "us", Some("team"), true),
            ("ServiceAccount", "us", None, false),
            ("ServiceAccount", "other", Some("team"), false),
            ("User", "system:serviceaccount:team:us", None, true),
            ("User", "us", None, false),
            ("Group", "system:serviceaccounts:team", None, true),
            ("Group", "system:serviceaccounts:apps", None, false),
            ("Group", "system:authenticated", None, true),
        ] {
            let subjects = json!([{"kind": kind, "name": named, "namespace": namespace}]);
            let live = json!({"roleRef": {"kind": "Role", "name": "a"}, "subjects": subjects});
            let expected = if is_ours { all.clone() } else { always.clone().into() };
            let needed = of_own_account(&name("us"), &stale, &[(&binding, live)]);
            assert_eq!(needed, expected, "{subjects}");
        }
    }

    #[test]
    fn another_instance_needs_only_what_may_give_its_account_rights() {
        let account = ObjectId::service_account(&name("deployer"));
        let [near, far] = ["team", "apps"].map(|namespace| rbac("RoleBinding", namespace, "a"));
        let stale = [account.clone(), near.clone(), far.clone(), config_map("team", "a")].into();
        for (default, expected) in [
            (None, vec![]),
            (Some("other"), vec![&near]),
            (Some("deployer"), vec![&account, &far, &near]),
        ] {
            let default = default.map(str::to_owned);
            let needed = of_instance(&instance("child", &[]), default.as_ref(), &stale);
            assert_eq!(needed, expected, "{default:?}");
        }
    }
}
