//! Small formats that several modules read or write. Nothing here knows our API.

mod duration;
mod join;
mod selector;
mod size;

pub use duration::Pretty;
pub use join::{describe, short_list};
pub use selector::{InvalidSelector, Selector};
pub use size::Size;
