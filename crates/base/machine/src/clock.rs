//! Measures the core's clock without counters, which takes about a third of a millisecond.

use std::hint::black_box;
use std::time::Instant;

const TRIALS: usize = 8;
const ROUNDS: u32 = 16_000;
const CYCLES_PER_ROUND: f64 = 8.0;

/// Returns cycles in a nanosecond. An interruption can only slow a trial, so the quickest counts.
pub(crate) fn measure_gigahertz() -> f64 {
    let quickest_ns = (0..TRIALS).map(|_| time_chain()).fold(f64::INFINITY, f64::min);
    f64::from(ROUNDS) * CYCLES_PER_ROUND / quickest_ns
}

/// Additions and exclusive ors take one cycle on every core, and no compiler can shorten a chain that mixes them.
fn time_chain() -> f64 {
    let (mut value, addend, mask) = black_box((1u64, 0x9e37_79b9u64, 0x7f4a_7c15u64));
    let start = Instant::now();
    value = black_box(value);
    for _ in 0..ROUNDS {
        value = value.wrapping_add(addend) ^ mask;
        value = value.wrapping_add(addend) ^ mask;
        value = value.wrapping_add(addend) ^ mask;
        value = value.wrapping_add(addend) ^ mask;
    }
    black_box(value);
    start.elapsed().as_nanos() as f64
}
