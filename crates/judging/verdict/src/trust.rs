//! When a run is too brief or too disturbed to be trusted.

use crate::units::percent;

/// A briefer run has too few samples to judge.
pub const SHORTEST_SECONDS: f64 = 0.06;
pub(crate) const NOTABLE_STEAL: f64 = 0.05;

pub fn steal_note(steal: Option<f64>) -> Option<String> {
    let steal = steal.filter(|&steal| steal > NOTABLE_STEAL)?;
    Some(format!("The hypervisor took {} of the CPU time; repeat the run to be sure.", percent(steal)))
}
