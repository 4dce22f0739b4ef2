//! Label selectors, as `kubectl -l` takes them.

use std::str::FromStr;

#[derive(Clone, Debug, Default)]
pub struct Selector {
    text: String,
    requirements: Vec<Requirement>,
}

#[derive(Clone, Debug)]
struct Requirement {
    key: String,
    /// `None` for any value.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    pub fn matches<'a>(&self, get: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.requirements.iter().all(|Requirement { key, values, negated }| {
            let holds = get(key).is_some_and(|value| {
                values.as_ref().is_none_or(|values| values.iter().any(|wanted| wanted == value))
            });
            holds != *negated
        })
    }
}

impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_set = false;
        let parts = text.split(|character| {
            in_set = character == '(' || (in_set && character != ')');
            character == ',' && !in_set
        });
        let requirements = parts
            .filter(|_| !text.trim().is_empty())
            .map(|part| requirement(part.trim()))
            .collect::<Option<_>>();
        requirements.map(|requirements| Self { text: text.to_owned(), requirements }).ok_or_else(
            || format!("{text:?} is not a selector, such as app=web,tier in (a,b),!legacy"),
        )
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    let is_plain =
        |character: char| character.is_ascii_alphanumeric() || "-_./".contains(character);
    let (absent, text) =
        text.strip_prefix('!').map_or((false, text), |rest| (true, rest.trim_start()));
    let (key, rest) =
        text.split_at(text.find(|character| !is_plain(character)).unwrap_or(text.len()));
    let operators = [("!=", true), ("==", false), ("=", false), ("notin", true), ("in", false)];
    let (values, negated) = match operators.iter().find_map(|(name, negated)| {
        Some((name, rest.trim_start().strip_prefix(name)?.trim(), *negated))
    }) {
        None if rest.is_empty() => (None, absent),
        Some((name, operand, negated)) if !absent => {
            let set = if name.ends_with('=') {
                operand
            } else {
                operand.strip_prefix('(')?.strip_suffix(')')?
            };
            let values = set
                .split(',')
                .map(|value| value.trim().chars().all(is_plain).then(|| value.trim().to_owned()));
            (Some(values.collect::<Option<_>>()?), negated)
        }
        _ => return None,
    };
    (!key.is_empty()).then(|| Requirement { key: key.to_owned(), values, negated })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn selects(text: &str) -> bool {
        text.parse::<Selector>().unwrap().matches(|key| (key == "a.io/b").then_some("x"))
    }

    #[test]
    fn every_operator_means_what_it_does_in_kubernetes() {
        for text in ["", "a.io/b", "a.io/b==x", "!c", "c!=x", "a.io/b in (x, y), c notin (x)"] {
            assert!(selects(text), "{text}");
        }
        for text in ["c", "!a.io/b", "a.io/b=y", "a.io/b notin (y,x)", "a.io/b,c"] {
            assert!(!selects(text), "{text}");
        }
        for text in ["=x", "a,", "a in x", "!a=x", "a b", "a=(x"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_requirement_and_its_opposite_never_agree(key in "a\\.io/b|in|[a-c]", values in "[xy](, ?[xy]){0,2}", noise in "[a=!(), é]{0,8}") {
            prop_assert_ne!(selects(&format!("{key} in ({values})")), selects(&format!("{key} notin ({values})")));
            prop_assert!(noise.parse::<Selector>().err().is_none_or(|error| error.contains("is not a selector")));
        }
    }
}
