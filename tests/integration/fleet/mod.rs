//! Many teams and clusters from one instance.

mod lookups;
mod outage;
mod stages;
mod tokens;
