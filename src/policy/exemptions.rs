//! `spec.exemptions`: objects whose violations are listed, and block nothing.

use globset::{GlobBuilder, GlobMatcher};
use jiff::Timestamp;

use super::select::namespace_of;
use crate::{
    api::{Exemption, KIND},
    object::ObjectId,
};

/// The exemptions that hold at one moment. One that is invalid exempts nothing.
pub struct Exemptions<'a> {
    parsed: Vec<Parsed<'a>>,
    /// Only an exemption that names its kind covers this instance.
    instance: Option<&'a ObjectId>,
}

struct Parsed<'a> {
    /// These are for the namespace, the kind and the name.
    globs: [Option<GlobMatcher>; 3],
    expires: Option<Timestamp>,
    reason: &'a str,
    names_instances: bool,
}

impl<'a> Exemptions<'a> {
    pub fn at(listed: &'a [Exemption], now: Timestamp) -> Self {
        let parsed = listed.iter().filter_map(|exemption| parse(exemption).ok());
        let parsed = parsed.filter(|it| it.expires.is_none_or(|expires| now < expires));
        Self { parsed: parsed.collect(), instance: None }
    }

    /// An error of the whole list is the instance's, and hides those of its objects. So an exemption
    /// covers it only on purpose, or together with all of them.
    #[must_use]
    pub fn for_build<'o>(
        self,
        instance: &'a ObjectId,
        mut objects: impl Iterator<Item = &'o ObjectId>,
    ) -> Self {
        let is_any_bound = objects.any(|id| self.reason_for(id).is_none());
        Self { instance: is_any_bound.then_some(instance), ..self }
    }

    /// Says what is wrong with each invalid one, starting with the path of its field.
    pub fn problems(listed: &[Exemption]) -> impl Iterator<Item = String> {
        listed.iter().enumerate().filter_map(|(index, exemption)| {
            Some(format!("spec.exemptions[{index}].{}", parse(exemption).err()?))
        })
    }

    /// Returns when an exemption ends, if it does. The error says why it is invalid.
    pub fn expiry(exemption: &Exemption) -> Result<Option<Timestamp>, String> {
        Ok(parse(exemption)?.expires.filter(|time| *time != Timestamp::MAX))
    }

    /// Returns the reason for which the object is exempt, if it is.
    pub fn reason_for(&self, id: &ObjectId) -> Option<&'a str> {
        let parts = [namespace_of(id), &id.kind.kind, &id.name];
        let covers = |it: &&Parsed| {
            it.globs.iter().zip(parts).all(|(glob, part)| glob.iter().all(|it| it.is_match(part)))
        };
        let may_cover = |it: &&Parsed| it.names_instances || self.instance != Some(id);
        self.parsed.iter().filter(may_cover).find(covers).map(|it| it.reason)
    }

    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.parsed.iter().filter_map(|it| it.expires).min()
    }
}

fn parse(exemption: &Exemption) -> Result<Parsed<'_>, String> {
    let Exemption { namespace, kind, name, reason, expires } = exemption;
    let glob = |field: &str, text: &Option<String>| {
        let glob = text
            .as_deref()
            .map(|it| GlobBuilder::new(it).case_insensitive(field == "kind").build());
        let glob = glob.transpose();
        let glob = glob.map_err(|error| format!("{field}: is not a glob ({})", error.kind()))?;
        Ok::<_, String>(glob.map(|glob| glob.compile_matcher()))
    };
    let time = |text: &str| {
        let time = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse());
        // People write the last day of 9999 for "never", and that is past the latest `Timestamp`.
        let time = time
            .or_else(|error| text.starts_with("9999-12-31").then_some(Timestamp::MAX).ok_or(error));
        time.map_err(|_| format!("expires: there is no such date or time as {text:?}"))
    };
    if reason.trim().is_empty() {
        return Err("reason: is empty".into());
    }
    Ok(Parsed {
        globs: [glob("namespace", namespace)?, glob("kind", kind)?, glob("name", name)?],
        expires: expires.as_deref().map(time).transpose()?,
        reason,
        names_instances: kind.as_ref().is_some_and(|kind| kind.eq_ignore_ascii_case(KIND)),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn listed(mut fields: Value) -> Vec<Exemption> {
        fields["reason"] = "why".into();
        vec![serde_json::from_value(fields).unwrap()]
    }

    #[test]
    fn every_given_part_must_match_until_it_expires() {
        let now = "2027-01-31T00:00:00Z".parse().unwrap();
        let pod = ObjectId::new("", "Pod", "shop", "web.1");
        for (fields, id, is_exempt) in [
            (json!({}), &pod, true),
            (json!({"namespace": "sh*", "kind": "{Pod,Job}", "name": "web.?"}), &pod, true),
            (json!({"namespace": "sh"}), &pod, false),
            (json!({"namespace": "shop", "kind": "pod"}), &pod, true),
            (json!({"name": "Web.1"}), &pod, false),
            (json!({"expires": "9999-12-31"}), &pod, true),
            (json!({"namespace": "shop"}), &ObjectId::namespace("shop"), true),
            (json!({"namespace": "shop"}), &ObjectId::new("", "Node", "", "shop"), false),
            (json!({"expires": "2027-01-31"}), &pod, false),
            (json!({"expires": "2027-02-01"}), &pod, true),
            (json!({"expires": "2027-01-31T00:00:01Z"}), &pod, true),
            (json!({"expires": "2027-01-31T00:30:00+01:00"}), &pod, false),
        ] {
            let listed = listed(fields.clone());
            assert_eq!(
                Exemptions::at(&listed, now).reason_for(id).is_some(),
                is_exempt,
                "{fields}"
            );
        }
    }

    #[test]
    fn an_invalid_one_is_named_and_exempts_nothing() {
        for (fields, start) in [
            (json!({"name": "[a"}), "spec.exemptions[0].name: is not a glob"),
            (json!({"expires": "2127-02-30"}), "spec.exemptions[0].expires: there is no such"),
        ] {
            let listed = listed(fields);
            assert!(Exemptions::problems(&listed).next().unwrap().starts_with(start));
            assert!(Exemptions::at(&listed, Timestamp::UNIX_EPOCH).parsed.is_empty());
        }
    }
}
