//! Reviews of a whole repository, and the schemas that they go by.

mod changes;
mod flux;
mod passed_over;
mod preview;
mod schemas;
mod vet;
