//! Many teams and clusters from one instance.

mod lookups;
mod stages;
