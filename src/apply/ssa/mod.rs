//! What server-side apply needs around it. Nothing here does I/O.

pub mod diff;
pub mod editors;
pub mod ignore;
pub mod managers;
pub mod merge;
pub mod normalize;
pub mod order;
pub mod padding;
pub mod sets;
