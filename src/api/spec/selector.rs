//! A label selector as a spec gives it.
//!
//! The doc comments on fields become the CRD's descriptions.

use std::collections::BTreeMap;

use kube::core::{Expression, Selector};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ObjectSelector {
    /// Labels that an object must have.
    pub match_labels: BTreeMap<String, String>,
    /// Further requirements, which must all hold.
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    /// The key of the label.
    pub key: String,
    /// How the label relates to the values.
    pub operator: Operator,
    /// At least one value for In and NotIn, and none for the others.
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidSelector {
    #[error("{0:?} is not the key or value of a label, which has letters, digits and -_./")]
    Text(String),
    #[error("In and NotIn need values, and Exists and DoesNotExist take none; see the key {0:?}")]
    Values(String),
}

impl ObjectSelector {
    /// The result is sent to the API server as text, so no key or value may read as syntax there.
    pub fn parse(&self) -> Result<Selector, InvalidSelector> {
        let labels = self
            .match_labels
            .iter()
            .map(|(name, text)| Ok(Expression::Equal(key(name)?, value(text)?)));
        labels.chain(self.match_expressions.iter().map(Requirement::parse)).collect()
    }
}

impl Requirement {
    fn parse(&self) -> Result<Expression, InvalidSelector> {
        let key = key(&self.key)?;
        let values = self.values.iter().map(|text| value(text)).collect::<Result<_, _>>()?;
        match (self.operator, self.values.is_empty()) {
            (Operator::In, false) => Ok(Expression::In(key, values)),
            (Operator::NotIn, false) => Ok(Expression::NotIn(key, values)),
            (Operator::Exists, true) => Ok(Expression::Exists(key)),
            (Operator::DoesNotExist, true) => Ok(Expression::DoesNotExist(key)),
            _ => Err(InvalidSelector::Values(key)),
        }
    }
}

fn key(text: &str) -> Result<String, InvalidSelector> {
    if text.is_empty() { Err(InvalidSelector::Text(String::new())) } else { value(text) }
}

fn value(text: &str) -> Result<String, InvalidSelector> {
    let is_plain = text.chars().all(crate::text::is_label_character);
    if is_plain { Ok(text.to_owned()) } else { Err(InvalidSelector::Text(text.to_owned())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(yaml: &str) -> Result<String, InvalidSelector> {
        serde_saphyr::from_str::<ObjectSelector>(yaml).unwrap().parse().map(|it| it.to_string())
    }

    #[test]
    fn a_selector_is_written_as_the_server_reads_it() {
        let text = parse(
            "{matchLabels: {a: b, c: ''}, matchExpressions: [{key: d, operator: NotIn, values: [e, f]}, \
             {key: x.io/g, operator: DoesNotExist}]}",
        );
        assert_eq!(text.unwrap(), "a=b,c=,d notin (e,f),!x.io/g");
        assert_eq!(parse("{}").unwrap(), "");
    }

    #[test]
    fn text_that_would_read_as_syntax_is_refused() {
        for (yaml, error) in [
            ("matchLabels: {a: 'b,c'}", InvalidSelector::Text("b,c".into())),
            ("matchLabels: {'a!': b}", InvalidSelector::Text("a!".into())),
            ("matchLabels: {'': b}", InvalidSelector::Text(String::new())),
            ("matchExpressions: [{key: a, operator: In}]", InvalidSelector::Values("a".into())),
            (
                "matchExpressions: [{key: a, operator: Exists, values: [b]}]",
                InvalidSelector::Values("a".into()),
            ),
        ] {
            assert_eq!(parse(yaml), Err(error));
        }
    }
}
