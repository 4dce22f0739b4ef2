//! Keeps what only the live object holds out of a refusal's message.
//!
//! Such a value may be a secret of an earlier build, which nothing remembers as one. So all of them
//! are masked. Dumps and diffs are left out whole, since they cut values up and encode them.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::{Error, causes::Wording};
use crate::{redact::Redactor, text::short_list};

impl Error {
    /// Whether the refusal comes from something that has seen the live object.
    pub fn may_quote_live_object(&self) -> bool {
        self.is_by_admission()
            || (self.code() == Some(422) && !self.causes().is_empty())
            || self.says("typed live object")
            || self.refusal() == super::Refusal::OutdatedManagedFields
    }

    /// Masks the values of the live object that `sent` lacks. If the live object could not be read,
    /// no wording is left but the names of the fields.
    #[must_use]
    pub fn masked(self, live: Option<&Value>, sent: &Value) -> Self {
        let message = match live {
            Some(live) => self.masked_message(&live_only(live, sent)),
            None => self.bare_message(),
        };
        match self {
            Self::Refused(mut status) => {
                status.message = message;
                Self::Refused(status)
            }
            other => other,
        }
    }

    fn masked_message(&self, values: &Redactor) -> String {
        let whole = self.to_string();
        let (who, why) = self.admission().unwrap_or(("", &whole));
        let causes: BTreeSet<_> = self.causes().iter().map(|cause| &cause.message).collect();
        let mut why = why.to_owned();
        let mut is_all_causes = who.is_empty() && !causes.is_empty();
        for cause in causes.into_iter().rev().filter(|cause| !cause.is_empty()) {
            is_all_causes &= why.contains(cause);
            why = why.replace(cause, &values.redact(&without_dumps(cause)));
        }
        // Around its causes, the server's own message has only names, which must stay readable.
        if is_all_causes { why } else { format!("{who}{}", values.redact(&without_diff(&why))) }
    }

    fn bare_message(&self) -> String {
        let who = self.admission().map_or("the server has refused", |(who, _)| who);
        let fields = self.causes().iter().map(|cause| &cause.field).filter(|it| !it.is_empty());
        let fields = short_list(fields.collect::<BTreeSet<_>>());
        let colon = if fields.is_empty() { "" } else { ": " };
        format!(
            "{who}{colon}{fields}; the details are withheld, since they may quote the live object, \
             which could not be read"
        )
    }
}

fn without_dumps(cause: &str) -> String {
    let Wording { problem, value, detail } = Wording::of(cause);
    let is_dump = !value.starts_with('"') && value.contains(['{', '[']);
    let detail = without_diff(detail);
    let parts = [problem, if is_dump { "" } else { value }, &detail];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

/// Replaces a diff, which begins on the second line, with the names of the Go fields that differ.
fn without_diff(text: &str) -> String {
    let Some((first, rest)) = text.split_once('\n') else { return text.to_owned() };
    let marked = |mark| rest.lines().filter_map(move |line| line.trim_start().strip_prefix(mark));
    let is_go_cmp = rest.contains(['\t', '\u{a0}']);
    let has_both = marked('-').next().is_some() && marked('+').next().is_some();
    if !(rest.starts_with("@@ ") || has_both || (is_go_cmp && marked('-').next().is_some())) {
        return text.to_owned();
    }
    let names = marked('-').chain(marked('+')).filter_map(|line| {
        let name = line.split_once(':')?.0.trim().trim_matches('"');
        is_go_name(name).then_some(name)
    });
    match short_list(names.collect::<BTreeSet<_>>()) {
        names if names.is_empty() => first.to_owned(),
        names => format!("{first} (it differs in {names})"),
    }
}

fn is_go_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_uppercase())
        && text.bytes().all(|byte| byte.is_ascii_alphabetic())
}

/// Returns the values that the live object has, and `sent` lacks.
pub fn live_only(live: &Value, sent: &Value) -> Redactor {
    let mut values = Redactor::default();
    let declared: HashSet<_> = content(sent).into_iter().collect();
    for value in content(live).into_iter().filter(|value| !declared.contains(value)) {
        values.add_document(value);
    }
    if live["apiVersion"] == "v1" && live["kind"] == "Secret" {
        values.add_secret(live);
        values.add_secret(sent);
    }
    // A new secret that holds the old one would no longer be known once that part is masked.
    let texts = declared.iter().filter_map(|value| value.as_str());
    for text in texts.filter(|text| values.redact(text) != *text).collect::<Vec<_>>() {
        values.add(text.as_bytes());
    }
    values
}

/// Returns an object's scalars, other than its identity and the words that choose a mode, such as
/// `type: RollingUpdate`. The server uses those to explain its rules.
fn content(object: &Value) -> Vec<&Value> {
    let metadata = &object["metadata"];
    let is_mode = |key: &str, value: &Value| {
        (key == "type" || key.ends_with("Policy") || key.ends_with("Mode"))
            && value.as_str().is_some_and(is_go_name)
    };
    let fields = object.as_object().into_iter().flatten().filter(|(key, value)| {
        !["apiVersion", "kind", "metadata"].contains(&key.as_str()) && !is_mode(key, value)
    });
    let mut open: Vec<_> = fields.map(|(_, value)| value).collect();
    open.extend([&metadata["labels"], &metadata["annotations"]]);
    let mut scalars = Vec::new();
    while let Some(value) = open.pop() {
        match value {
            Value::Object(fields) => open.extend(
                fields.iter().filter(|(key, value)| !is_mode(key, value)).map(|(_, value)| value),
            ),
            Value::Array(items) => open.extend(items),
            scalar if *scalar == metadata["name"] || *scalar == metadata["namespace"] => {}
            scalar => scalars.push(scalar),
        }
    }
    scalars
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{cluster::Error, fixtures::refusal};

    fn invalid(cause: &str) -> Error {
        let message = format!(r#"Pod "previous" is invalid: spec.env: {cause}"#);
        let causes = json!([{"field": "spec.env", "message": cause}]);
        refusal(&json!({"code": 422, "message": message, "details": {"causes": causes}}))
    }

    #[test]
    fn a_cause_keeps_its_field_and_rule_and_loses_what_is_only_live() {
        let live = json!({"spec": {"a": "old-secret", "b": "declared", "type": "RollingUpdate"}});
        let sent = json!({"spec": {"a": "old-secret-and-more", "b": "declared"}});
        for (cause, expected) in [
            (r#"Invalid value: "old-secret": too old"#, r#"Invalid value: "***": too old"#),
            (r#"Invalid value: "old-secret-and-more": new"#, r#"Invalid value: "***": new"#),
            (
                r#"Invalid value: "declared": was old-secret"#,
                r#"Invalid value: "declared": was ***"#,
            ),
            (
                r#"Invalid value: {"A":"old"}: only RollingUpdate"#,
                "Invalid value: only RollingUpdate",
            ),
            ("Invalid value: []byte{0x6f, 0x6c}: no", "Invalid value: no"),
            (
                "Forbidden: fixed\n@@ -1 +1 @@\n  \"Name\": \"A\",\n- \"Value\": \"old\",\n",
                "Forbidden: fixed (it differs in Value)",
            ),
            (
                "Forbidden: fixed\n  core.EnvVar{\n  \tValue: strings.Join({\n- \t\t\"old-sec\",\n  \t\t\"ret\",",
                "Forbidden: fixed",
            ),
        ] {
            let masked = invalid(cause).masked(Some(&live), &sent).to_string();
            assert_eq!(masked, format!(r#"Pod "previous" is invalid: spec.env: {expected}"#));
        }
    }

    #[test]
    fn a_webhooks_echo_of_a_secret_is_masked_plain_and_encoded() {
        let live = json!({"apiVersion": "v1", "kind": "Secret", "data": {"k": "d2ViaG9vaw=="}});
        let message = r#"admission webhook "a" denied the request: k was webhook, or d2ViaG9vaw=="#;
        let masked = refusal(&json!({"code": 403, "message": message})).masked(Some(&live), &live);
        let expected = r#"admission webhook "a" denied the request: k was ***, or ***"#;
        assert_eq!(masked.to_string(), expected);
    }

    #[test]
    fn without_the_live_object_only_the_fields_are_named() {
        let masked = invalid("was old-secret").masked(None, &json!({})).to_string();
        assert!(masked.starts_with("the server has refused: spec.env; "), "{masked}");
        assert!(!masked.contains("old-secret"), "{masked}");
    }
}
