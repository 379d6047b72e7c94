//! How far to trust a verdict. `diagnose`, `scale`, ranks and logs all collect doubts, and the gravest sets the confidence.

mod doubt;
mod shares;

pub(crate) use doubt::raised;
pub use doubt::{Confidence, Doubt};
pub(crate) use shares::of_shares;
