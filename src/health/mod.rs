//! Tells whether objects are healthy now, by the rules of kstatus or by a user's CEL. Waiting for
//! them is the applier's job.

mod cause;
pub mod cel;
mod check;
pub mod kstatus;
mod workload;

pub use cel::Evaluator;
pub use check::{Assessment, CheckedObject, HealthChecker};
pub use kstatus::{Health, assess};
