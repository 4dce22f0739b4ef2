//! Tells whether one object is healthy, by the rules of kstatus or by a user's CEL.

pub mod cel;
pub mod kstatus;

pub use cel::Evaluator;
pub use kstatus::{Health, assess};
