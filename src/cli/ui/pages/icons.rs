//! The icons. Each state has a shape of its own, and a word beside it.

use maud::{Markup, Render, html};

use crate::cli::ui::state::State;

const CIRCLE: &str = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";

#[derive(Clone, Copy)]
pub enum Icon {
    Check,
    Cross,
    Turning,
    Clock,
    Unequal,
    Shield,
    Pause,
    Warning,
    Question,
    Minus,
    Arrow,
    Back,
    Branch,
    Cluster,
    Search,
}

impl Icon {
    pub fn of(state: State) -> Self {
        match state {
            State::Failing => Self::Cross,
            State::Progressing => Self::Turning,
            State::Pending => Self::Clock,
            State::Drifted => Self::Unequal,
            State::Violating => Self::Shield,
            State::Suspended => Self::Pause,
            State::Ready => Self::Check,
        }
    }

    /// Returns its strokes, on a square of 16.
    pub fn path(self) -> String {
        let (outline, inside) = match self {
            Self::Check => (CIRCLE, "M5.3 8.2l1.9 1.9l3.5-3.9"),
            Self::Cross => (
                "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65h-5.2l-3.65-3.65v-5.2z",
                "M6 6l4 4M10 6l-4 4",
            ),
            Self::Turning => ("M13.5 8a5.5 5.5 0 1 1-1.9-4.15", "M12.2 1.4v3h-3"),
            Self::Clock => (CIRCLE, "M8 4.75v3.5l2.2 1.4"),
            Self::Unequal => ("M2.75 6h10.5M2.75 10h10.5", "M10.6 2.5l-5.2 11"),
            Self::Shield => (
                "M8 1.6l5.3 1.9v4.3c0 3.1-2.2 5.4-5.3 6.6c-3.1-1.2-5.3-3.5-5.3-6.6v-4.3z",
                "M8 5v3M8 10.5v.1",
            ),
            Self::Pause => (CIRCLE, "M6.4 5.75v4.5M9.6 5.75v4.5"),
            Self::Warning => ("M8 2l6.5 11.5h-13z", "M8 6.5v3M8 11.5v.1"),
            Self::Question => {
                (CIRCLE, "M6.3 6.4a1.75 1.75 0 1 1 2.6 1.5c-.6.35-.9.6-.9 1.1M8 11.2v.1")
            }
            Self::Minus => (CIRCLE, "M5.5 8h5"),
            Self::Arrow => ("M3 8h10", "M9 4l4 4l-4 4"),
            Self::Back => ("M2.75 6h7a3.6 3.6 0 0 1 0 7.2h-3", "M5.75 3l-3 3l3 3"),
            Self::Branch => (
                "M4.5 2v8.5a1.75 1.75 0 1 0 .01 0",
                "M11.5 6a1.75 1.75 0 1 0-.01 0c0 3.5-2 6-5.2 6.2",
            ),
            Self::Cluster => {
                ("M8 1.6l5.6 3.2v6.4l-5.6 3.2l-5.6-3.2v-6.4z", "M2.6 4.9l5.4 3.1l5.4-3.1M8 8v6.2")
            }
            Self::Search => ("M7 2.25a4.75 4.75 0 1 0 .01 0", "M10.5 10.5l3.5 3.5"),
        };
        format!("{outline}{inside}")
    }
}

impl Render for Icon {
    fn render(&self) -> Markup {
        html! { svg.icon viewBox="0 0 16 16" aria-hidden="true" { path d=(self.path()) {} } }
    }
}
