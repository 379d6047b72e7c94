//! Tells misses from other stalls by where in a cache line the stalled accesses lie.

use std::ops::RangeInclusive;

use crate::order::grouped;
use crate::significance::{Precision, chance};

/// Only the first access to a cache line can miss, so stalls for memory gather at one offset in
/// the line, while the core's own delays fall evenly. Returns the share that gathers.
pub(super) fn crowding(addresses: &[u64], stride: u64, line_bytes: u64) -> Option<f64> {
    /// With fewer accesses to a line nothing can stand out, and more are told apart no better.
    const SLOTS: RangeInclusive<u64> = 4..=16;
    let slots = (line_bytes / stride.max(1)).min(*SLOTS.end());
    if !SLOTS.contains(&slots) || !Precision::Fair.is_met_by(addresses.len()) {
        return None;
    }
    let by_slot = grouped(addresses.iter().map(|address| (address % line_bytes * slots / line_bytes, ())));
    let (top, even) = (by_slot.values().map(Vec::len).max()? as f64 / addresses.len() as f64, 1.0 / slots as f64);
    let by_chance = chance(even * addresses.len() as f64) / addresses.len() as f64;
    Some(((top - even - by_chance) / (1.0 - even)).max(0.0))
}
