//! How far to trust a verdict. `diagnose`, `scale`, ranks and logs all collect doubts, and the gravest sets the confidence.

mod doubt;
mod shares;
mod trials;

pub(crate) use doubt::raised;
pub use doubt::{Confidence, Doubt};
pub(crate) use shares::of_shares;
pub(crate) use trials::{Half, on_each_half, under_other_policies};
