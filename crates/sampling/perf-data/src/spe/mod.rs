//! Arm's Statistical Profiling Extension. It writes packets to a buffer of its own, and we make ordinary samples of them.

mod packets;
mod sources;
mod trace;

pub use packets::{Kind, Operation, operations};
pub use trace::{Clock, Piece, Trace};
