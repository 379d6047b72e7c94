//! What hardware counters say about the time on the CPU.
//!
//! They name the class of a stall and no place. They cannot tell a shared line from a distant one, nor
//! spinning from work.

mod merge;
mod shares;
mod topdown;

pub(crate) use merge::{Agreement, reconcile};
pub(crate) use shares::shares;
pub(crate) use topdown::LEVEL_ONE;
pub use topdown::{TopDown, is_impossible};
