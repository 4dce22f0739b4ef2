//! Draws the pages. These are plain functions of what has been read, and maud escapes all text in them.

mod confirm;
mod diff;
mod fleet;
mod frame;
mod graph;
mod icons;
mod instance;
mod notices;
mod parts;
mod policies;
mod releases;
mod words;

use http::StatusCode;
use jiff::Timestamp;
use maud::Markup;

pub use self::{
    confirm::confirm,
    fleet::{fleet, fleet_graph},
    frame::Document,
    instance::{Details, instance},
    notices::{bad_address, may_only_view, missing, read_only, unlisted},
    policies::policies,
    releases::{plan, release_diff},
};
use super::{address::Address, read::Fleet};

/// What is the same on every page.
pub struct Site {
    /// This path holds the token. Every link is relative to it.
    pub base: String,
    pub cluster: String,
    pub is_read_only: bool,
}

/// What one page is drawn from.
pub struct Context<'a> {
    pub site: &'a Site,
    pub fleet: &'a Fleet,
    pub address: &'a Address,
    pub now: Timestamp,
}

pub struct Page {
    pub title: String,
    pub status: StatusCode,
    pub main: Markup,
    /// Whether some part of it has yet to be read.
    pub is_loading: bool,
}

impl Page {
    fn new(title: impl Into<String>, main: Markup) -> Self {
        Self { title: title.into(), status: StatusCode::OK, main, is_loading: false }
    }

    fn loading_if(self, is_loading: bool) -> Self {
        Self { is_loading, ..self }
    }
}
