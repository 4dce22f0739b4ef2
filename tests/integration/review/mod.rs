//! Reviews of a whole repository, and the schemas that they go by.

mod changes;
mod flux;
mod preview;
mod schemas;
mod vet;
