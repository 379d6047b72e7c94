//! Tells misses from other stalls by where in a cache line the stalled accesses lie.

use super::footprint::LINE;
use crate::sorting::grouped;

/// Only the first access to a cache line can miss, so stalls for memory gather at one offset in
/// the line, while the core's own delays fall evenly. Returns the share that gathers.
pub(super) fn crowding(addresses: &[u64], stride: u64) -> Option<f64> {
    let slots = (LINE / stride.max(1)).min(16);
    if slots < 4 || addresses.len() < 24 {
        return None;
    }
    let by_slot = grouped(addresses.iter().map(|address| (address % LINE * slots / LINE, ())));
    let (top, even) = (by_slot.values().map(Vec::len).max()? as f64 / addresses.len() as f64, 1.0 / slots as f64);
    let chance = (even / addresses.len() as f64).sqrt();
    Some(((top - even - chance) / (1.0 - even)).max(0.0))
}
