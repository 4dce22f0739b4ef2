//! The CUE paths of `spec.valuesPath` and of a `targetPath`.

use serde_json::{Map, Value};

use super::{Error, Literal};
use crate::{
    api::Spec,
    object::MAX_DEPTH,
    render::lexer::{Token, TokenKind, literal, tokens, unquote},
};

/// A path of fields, such as `a."b-c".#d`. The default is the empty one.
#[derive(Clone, Debug, Default)]
pub struct ValuesPath(Vec<Label>);

#[derive(Clone, Debug)]
struct Label {
    name: String,
    /// In CUE, `#a` and `"#a"` are different fields.
    is_quoted: bool,
}

impl Label {
    fn parse(tokens: &[Token]) -> Option<Self> {
        let [token] = tokens else { return None };
        match token.kind {
            TokenKind::String => Some(Self { name: unquote(token.text)?, is_quoted: true }),
            TokenKind::Word => Some(Self { name: token.text.to_owned(), is_quoted: false }),
            _ => None,
        }
    }

    fn text(&self) -> String {
        let is_number = self.name.starts_with(|c: char| c.is_ascii_digit());
        if self.is_quoted || is_number {
            literal(&self.name.as_str().into())
        } else {
            self.name.clone()
        }
    }
}

impl ValuesPath {
    /// Returns the path that takes the instance's values.
    pub fn of(spec: &Spec) -> Result<Self, Error> {
        Self::parse("spec.valuesPath", spec.values_path.as_deref().unwrap_or("values"))
    }

    /// Messages say that the text comes from `field`.
    pub fn parse(field: &'static str, text: &str) -> Result<Self, Error> {
        let tokens: Vec<_> = tokens(text).collect();
        let labels: Option<Vec<_>> = tokens.split(|it| it.text == ".").map(Label::parse).collect();
        let labels = labels.filter(|labels| labels.len() < MAX_DEPTH);
        labels.map(Self).ok_or_else(|| Error::Path { field, text: text.to_owned() })
    }

    pub fn join(&self, name: &str) -> Self {
        let last = Label { name: name.to_owned(), is_quoted: true };
        Self(self.0.iter().cloned().chain([last]).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Wraps a value in maps, so that it is found at this path.
    pub fn nest(&self, value: Value) -> Value {
        self.0
            .iter()
            .rfold(value, |inner, label| Map::from_iter([(label.name.clone(), inner)]).into())
    }

    pub fn remove_from(&self, value: &mut Value) {
        let Some((last, parents)) = self.0.split_last() else { return };
        let parent = parents.iter().try_fold(value, |value, label| value.get_mut(&label.name));
        if let Some(Value::Object(fields)) = parent {
            fields.remove(&last.name);
        }
    }

    /// Returns the CUE that unifies this path with the value.
    pub fn declare(&self, value: &Literal) -> String {
        format!("{}: {value}", self.joined_by(": "))
    }

    pub fn expression(&self) -> String {
        self.joined_by(".")
    }

    fn joined_by(&self, separator: &str) -> String {
        self.0.iter().map(Label::text).collect::<Vec<_>>().join(separator)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_holds_only_labels() {
        for bad in ["", "a.", "a-b", "a[0]", "a..b", "a: 1, b", r#""\(a)""#] {
            assert!(ValuesPath::parse("", bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_declaration_keeps_definitions_apart_from_quoted_labels() {
        let path = ValuesPath::parse("", r##"#a._b."#c".8 // x"##).unwrap();
        assert_eq!(
            path.declare(&Literal::from(&json!({"d": 1}))),
            r##"#a: _b: "#c": "8": {"d":1}"##
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn quoted_labels_read_back(parts in prop::collection::vec(any::<String>(), 1..4)) {
            let text: Vec<_> = parts.iter().map(|part| json!(part).to_string()).collect();
            let nested = ValuesPath::parse("", &text.join(".")).unwrap().nest(json!(1));
            prop_assert_eq!(parts.iter().fold(&nested, |value, part| &value[part]), &json!(1));
        }
    }
}
