//! Reads what a refusal says of single fields, and who has refused.

use kube::core::response::StatusCause;

use super::Error;

/// A rule that a field breaks. It leaves out the field's value, so that two refusals compare.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blame {
    /// The path is written as the server does, such as `spec.ports[1].name`.
    pub field: String,
    pub is_duplicate: bool,
    pub rule: String,
}

impl Blame {
    /// Whether this is the API server's own wording for a field that no update may change.
    pub fn is_immutable(&self) -> bool {
        ["field is immutable", "pod updates may not"].iter().any(|it| self.rule.starts_with(it))
    }

    /// Whether both are the same, though the items of a list may have moved.
    pub fn is_like(&self, other: &Self) -> bool {
        self.rule == other.rule && without_indices(&self.field) == without_indices(&other.field)
    }
}

impl Error {
    /// Returns what a 422 blames. Any other error blames nothing.
    pub fn blames(&self) -> Vec<Blame> {
        let blame = |cause: &StatusCause| Blame {
            field: cause.field.clone(),
            is_duplicate: cause.reason == "FieldValueDuplicate",
            rule: Wording::of(&cause.message).detail.lines().next().unwrap_or_default().into(),
        };
        self.causes().iter().filter(|_| self.blames_fields()).map(blame).collect()
    }

    /// Whether a custom resource's schema refuses a null in this field. List indices do not count,
    /// since the server's are those of the merged object.
    pub fn refuses_null_at(&self, field: &str) -> bool {
        self.causes().iter().any(|cause| {
            cause.message.contains(" must be of type ")
                && cause.message.ends_with(r#": "null""#)
                && without_indices(&cause.field) == without_indices(field)
        })
    }

    /// Whether a webhook or an admission policy has refused, rather than the API server itself.
    pub fn is_by_admission(&self) -> bool {
        self.admission().is_some()
    }

    pub fn is_webhook_down(&self) -> bool {
        self.code() == Some(500) && self.to_string().contains("failed calling webhook")
    }

    pub fn admission_says_immutable(&self) -> bool {
        const PHRASES: [&str; 3] = ["is immutable", "are immutable", "immutable field"];
        let why = self.admission().map(|(_, why)| why.to_lowercase()).unwrap_or_default();
        PHRASES.iter().any(|phrase| why.contains(phrase))
    }

    /// Splits the message of a webhook's or a policy's refusal into who denies, and why.
    pub(super) fn admission(&self) -> Option<(&str, &str)> {
        const MARKS: [(&str, &str); 2] = [
            ("admission webhook \"", "\" denied the request"),
            ("ValidatingAdmissionPolicy '", "' denied request"),
        ];
        let message = &self.status()?.message;
        MARKS.iter().find_map(|(start, end)| {
            let start = message.find(start)?;
            Some(message.split_at(start + message[start..].find(end)? + end.len()))
        })
    }

    /// Whether the server blames a port or an address that it hands out to Services.
    pub(super) fn blames_allocation(&self) -> bool {
        const FIELDS: [&str; 4] = [".nodePort", ".healthCheckNodePort", ".clusterIP", ".ipFamil"];
        self.causes().iter().any(|cause| FIELDS.iter().any(|field| cause.field.contains(field)))
    }
}

/// The parts of a cause's message, as in `Invalid value: "a": must be a number`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Wording<'a> {
    pub problem: &'a str,
    pub value: &'a str,
    pub detail: &'a str,
}

impl<'a> Wording<'a> {
    pub fn of(message: &'a str) -> Self {
        const WITH_VALUE: [&str; 5] =
            ["Invalid value", "Unsupported value", "Duplicate value", "Not found", "Too many"];
        match message.split_once(": ") {
            Some((problem, rest)) if WITH_VALUE.contains(&problem) => {
                let (value, rest) = rest.split_at(value_length(rest));
                Self { problem, value, detail: rest.strip_prefix(": ").unwrap_or(rest) }
            }
            Some((problem @ ("Forbidden" | "Required value"), detail)) => {
                Self { problem, value: "", detail }
            }
            _ => Self { problem: "", value: "", detail: message },
        }
    }
}

/// The value is in JSON or, before Kubernetes 1.34, in Go's syntax. It ends at the first colon that
/// is outside of quotes and brackets.
fn value_length(text: &str) -> usize {
    let mut depth = 0_usize;
    let mut is_quoted = false;
    let mut bytes = text.bytes().enumerate();
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' if is_quoted => drop(bytes.next()),
            _ if is_quoted => {}
            b'{' | b'[' | b'(' => depth += 1,
            b'}' | b']' | b')' => depth = depth.saturating_sub(1),
            b':' if depth == 0 => return index,
            _ => {}
        }
    }
    text.len()
}

fn without_indices(field: &str) -> Vec<&str> {
    let is_name = |step: &&str| !step.bytes().all(|byte| byte.is_ascii_digit());
    field.split(['.', '[', ']']).filter(is_name).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::fixtures::refusal;

    #[test]
    fn a_cause_is_split_into_its_problem_value_and_detail() {
        for (problem, value, detail) in [
            ("Invalid value", r#""a: \"b\\""#, "must be: short"),
            ("Invalid value", r#"{"a":{"b":"}"}}"#, "field is immutable"),
            ("Invalid value", "core.Spec{A:(*int)(nil), B:[]uint8{0x1}}", "field is immutable"),
            ("Invalid value", "-1", "must be positive"),
            ("Duplicate value", r#""http""#, ""),
            ("Forbidden", "", "may not be: set"),
            ("", "", "not today: ask again"),
        ] {
            let parts: Vec<_> =
                [problem, value, detail].into_iter().filter(|part| !part.is_empty()).collect();
            assert_eq!(Wording::of(&parts.join(": ")), Wording { problem, value, detail });
        }
    }

    #[test]
    fn only_the_words_of_a_webhook_or_policy_say_that_it_finds_a_field_immutable() {
        for (message, is_by_admission, says_immutable) in [
            (r#"admission webhook "a" denied the request: size is immutable"#, true, true),
            (r#"admission webhook "a" denied the request: Immutable fields changed"#, true, true),
            (r#"admission webhook "a" denied the request: size is not immutable"#, true, false),
            (
                r#"admission webhook "immutable" denied the request without explanation"#,
                true,
                false,
            ),
            (
                "a is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: \
                 keys are immutable",
                true,
                true,
            ),
            (r#"failed calling webhook "a": it is immutable"#, false, false),
            ("spec.selector: field is immutable", false, false),
        ] {
            let error = refusal(&json!({"code": 403, "message": message}));
            let found = (error.is_by_admission(), error.admission_says_immutable());
            assert_eq!(found, (is_by_admission, says_immutable), "{message}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_value_ends_where_the_detail_begins(text in r#"[a:é"\\{}\[\]() ]{0,12}"#) {
            for value in [json!(text), json!({&text: [text]})].map(|value| value.to_string()) {
                let message = format!("Invalid value: {value}: {text}");
                let expected = Wording { problem: "Invalid value", value: &value, detail: &text };
                prop_assert_eq!(Wording::of(&message), expected);
            }
            let unbalanced = format!("Invalid value: {text}");
            prop_assert!(text.starts_with(Wording::of(&unbalanced).value));
        }
    }
}
