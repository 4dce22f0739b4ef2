//! The address of every view, as it is parsed from a request and written into a link.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{action::Action, filter::Filter};
use crate::object::{NamespacedName, is_name};

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Fleet(Filter),
    Graph(Filter),
    Policies,
    Instance(NamespacedName, InstanceView),
}

#[derive(Clone, Debug, PartialEq)]
pub enum InstanceView {
    /// `run` is the action whose result it shows. Long lists are cut unless it shows all.
    Overview {
        run: Option<u64>,
        shows_all: bool,
    },
    /// Without a release to start from, all objects are new.
    Diff {
        from: Option<u32>,
        to: u32,
        object: Option<String>,
    },
    Plan {
        object: Option<String>,
    },
    Confirm(Action),
}

#[derive(Debug, thiserror::Error)]
pub enum BadAddress {
    #[error("There is no page at this address.")]
    NoSuchPage,
    #[error("Its parameters cannot be read: {0}.")]
    Malformed(#[from] serde_urlencoded::de::Error),
    #[error("It needs the parameter “{0}”.")]
    Lacks(&'static str),
}

/// The parameters of all views of an instance.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Parameters {
    run: Option<u64>,
    all: Option<bool>,
    from: Option<u32>,
    to: Option<u32>,
    object: Option<String>,
    digest: Option<String>,
    reason: Option<String>,
    with_source: Option<bool>,
    ignore_windows: Option<bool>,
}

impl Address {
    /// `path` starts below the token.
    pub fn parse(path: &str, query: &[u8]) -> Result<Self, BadAddress> {
        let parts: Vec<_> = path.trim_end_matches('/').splitn(4, '/').collect();
        match parts[..] {
            [""] => Ok(Self::Fleet(serde_urlencoded::from_bytes(query)?)),
            ["graph"] => Ok(Self::Graph(serde_urlencoded::from_bytes(query)?)),
            ["policies"] => Ok(Self::Policies),
            ["instances", namespace, name, ref view @ ..]
                if is_name(namespace) && is_name(name) =>
            {
                let view = InstanceView::parse(view.first().unwrap_or(&""), query)?;
                Ok(view.of(&NamespacedName::new(namespace, name)))
            }
            _ => Err(BadAddress::NoSuchPage),
        }
    }

    pub fn fleet() -> Self {
        Self::Fleet(Filter::default())
    }

    pub fn instance(name: &NamespacedName) -> Self {
        InstanceView::Overview { run: None, shows_all: false }.of(name)
    }

    /// Returns the address without its query, which is where a form goes.
    pub fn path(&self) -> String {
        match self {
            Self::Fleet(_) => "./".to_owned(),
            Self::Graph(_) => "./graph".to_owned(),
            Self::Policies => "./policies".to_owned(),
            Self::Instance(name, view) => {
                format!("./instances/{name}/{}", view.name()).trim_end_matches('/').to_owned()
            }
        }
    }
}

/// Prints the address relative to the page's base, which holds the token.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = match self {
            Self::Fleet(filter) | Self::Graph(filter) => serde_urlencoded::to_string(filter),
            Self::Policies => Ok(String::new()),
            Self::Instance(_, view) => serde_urlencoded::to_string(view.parameters()),
        };
        let query = query.unwrap_or_default();
        write!(f, "{}{}{query}", self.path(), if query.is_empty() { "" } else { "?" })
    }
}

impl maud::Render for Address {
    fn render_to(&self, buffer: &mut String) {
        self.to_string().render_to(buffer);
    }
}

impl InstanceView {
    pub fn of(self, name: &NamespacedName) -> Address {
        Address::Instance(name.clone(), self)
    }

    /// Narrows a view of a diff to one object.
    pub fn with_object(mut self, id: String) -> Self {
        if let Self::Diff { object, .. } | Self::Plan { object } = &mut self {
            *object = Some(id);
        }
        self
    }

    fn parse(name: &str, query: &[u8]) -> Result<Self, BadAddress> {
        let it: Parameters = serde_urlencoded::from_bytes(query)?;
        let to = it.to.ok_or(BadAddress::Lacks("to"));
        let digest = it.digest.ok_or(BadAddress::Lacks("digest"));
        Ok(match name {
            "" => Self::Overview { run: it.run, shows_all: it.all == Some(true) },
            "diff" => {
                Self::Diff { from: it.from.filter(|from| *from > 0), to: to?, object: it.object }
            }
            "plan" => Self::Plan { object: it.object },
            "reconcile" => {
                Self::Confirm(Action::Reconcile { with_source: it.with_source == Some(true) })
            }
            "suspend" => {
                let reason = it.reason.filter(|reason| !reason.trim().is_empty());
                Self::Confirm(Action::Suspend { reason })
            }
            "resume" => Self::Confirm(Action::Resume),
            "approve" => Self::Confirm(Action::Approve {
                digest: digest?,
                ignore_windows: it.ignore_windows == Some(true),
            }),
            "rollback" => Self::Confirm(Action::Rollback { to: to?, digest: digest? }),
            "unpin" => Self::Confirm(Action::Unpin { digest: digest.ok() }),
            _ => return Err(BadAddress::NoSuchPage),
        })
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Overview { .. } => "",
            Self::Diff { .. } => "diff",
            Self::Plan { .. } => "plan",
            Self::Confirm(action) => action.command(),
        }
    }

    fn parameters(&self) -> Parameters {
        let none = Parameters::default();
        let flag = |is_set: bool| is_set.then_some(true);
        match self.clone() {
            Self::Overview { run, shows_all } => Parameters { run, all: flag(shows_all), ..none },
            Self::Diff { from, to, object } => Parameters { from, to: Some(to), object, ..none },
            Self::Plan { object } => Parameters { object, ..none },
            Self::Confirm(action) => match action {
                Action::Reconcile { with_source } => {
                    Parameters { with_source: flag(with_source), ..none }
                }
                Action::Suspend { reason } => Parameters { reason, ..none },
                Action::Approve { digest, ignore_windows } => Parameters {
                    digest: Some(digest),
                    ignore_windows: flag(ignore_windows),
                    ..none
                },
                Action::Rollback { to, digest } => {
                    Parameters { to: Some(to), digest: Some(digest), ..none }
                }
                Action::Unpin { digest } => Parameters { digest, ..none },
                Action::Resume => none,
            },
        }
    }
}

impl Action {
    /// Returns the address at which it is confirmed.
    pub fn of(self, name: &NamespacedName) -> Address {
        InstanceView::Confirm(self).of(name)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::cli::ui::state::State;

    fn parse(link: &str) -> Result<Address, BadAddress> {
        let link = link.strip_prefix("./").unwrap();
        let (path, query) = link.split_once('?').unwrap_or((link, ""));
        Address::parse(path, query.as_bytes())
    }

    #[test]
    fn an_address_that_is_wrong_says_how() {
        for (link, expected) in [
            ("./instances/a", "no page"),
            ("./instances/a/B", "no page"),
            ("./instances/a/b/plan/x", "no page"),
            ("./instances/a/b/delete", "no page"),
            ("./instances/a/b/approve", "“digest”"),
            ("./instances/a/b/rollback", "“to”"),
            ("./instances/a/b/rollback?to=-1", "cannot be read"),
            ("./?state=odd", "expected one of `failing`"),
        ] {
            let error = parse(link).unwrap_err().to_string();
            assert!(error.contains(expected), "{link}: {error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_address_is_read_as_it_was_written(text in "[ -~é]*x", to in 1..99_u32, is_set: bool) {
            let name = NamespacedName::new("a-1", "b.c");
            let some = || Some(text.clone());
            let filter = Filter {
                state: is_set.then_some(State::Drifted),
                search: text.clone(),
                source: some(),
                policy: some(),
                page: Some(to as usize),
            };
            for address in [
                Address::fleet(),
                Address::Fleet(filter.clone()),
                Address::Graph(filter),
                Address::Policies,
                InstanceView::Overview { run: Some(to.into()), shows_all: is_set }.of(&name),
                InstanceView::Diff { from: is_set.then_some(to), to, object: some() }.of(&name),
                InstanceView::Plan { object: some() }.of(&name),
                Action::Reconcile { with_source: is_set }.of(&name),
                Action::Suspend { reason: some() }.of(&name),
                Action::Resume.of(&name),
                Action::Approve { digest: text.clone(), ignore_windows: is_set }.of(&name),
                Action::Rollback { to, digest: text.clone() }.of(&name),
                Action::Unpin { digest: some() }.of(&name),
            ] {
                prop_assert_eq!(parse(&address.to_string()).unwrap(), address);
            }
        }
    }
}
