//! Releases: storing them, holding objects to them, holding plans, and rolling back.

mod approval;
mod backup;
mod held_drift;
mod pins;
mod rollback;
mod storage;
mod windows;
