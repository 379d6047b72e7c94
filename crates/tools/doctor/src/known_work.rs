//! Loops of which we know what counters must say. Each takes a few milliseconds.

use std::arch::asm;
use std::hint::black_box;
use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use stallscope_perf_sys::exercise::count_down;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Work {
    /// A round is two instructions, one of them a branch.
    Counting,
    /// A round has a branch that is taken at random, and one that always is.
    Guessing,
    /// A round is one addition of doubles, which needs the one before.
    Adding,
    /// A round loads the next address from a random line of far more memory than a core's caches hold.
    Chasing,
}

const CHASED_BYTES: usize = 128 << 20;
const WORDS_IN_LINE: usize = 8;

impl Work {
    pub fn name(self) -> &'static str {
        match self {
            Self::Counting => "counting",
            Self::Guessing => "random branches",
            Self::Adding => "chain of additions",
            Self::Chasing => "pointer chase",
        }
    }

    pub fn rounds(self) -> u64 {
        match self {
            Self::Counting | Self::Adding => 2_000_000,
            Self::Guessing => 500_000,
            Self::Chasing => 50_000,
        }
    }

    /// Sets up what it needs, and returns the loop.
    pub fn prepare(self) -> impl Fn() {
        let lines = if self == Self::Chasing { CHASED_BYTES / 8 / WORDS_IN_LINE } else { 0 };
        let mut table = vec![0; lines * WORDS_IN_LINE];
        // Such a sequence visits every line once, in an order that no prefetcher follows.
        (0..lines)
            .for_each(|line| table[line * WORDS_IN_LINE] = (line * 1_664_525 + 1_013_904_223) % lines * WORDS_IN_LINE);
        let (rounds, at) = (NonZeroU64::new(self.rounds()).expect("there are rounds"), std::cell::Cell::new(0));
        move || match self {
            Self::Counting => count_down(rounds),
            Self::Guessing => guess(rounds),
            Self::Adding => add(rounds),
            Self::Chasing => at.set((0..rounds.get()).fold(at.get(), |at, _| black_box(table[at]))),
        }
    }
}

/// Repeats `work` until shared counters have all had their turns. Returns how often it ran.
pub(super) fn for_a_while(work: impl Fn()) -> u64 {
    const WHILE: Duration = Duration::from_millis(100);
    let start = Instant::now();
    (1..).inspect(|_| work()).find(|_| start.elapsed() >= WHILE).unwrap_or(0)
}

fn guess(rounds: NonZeroU64) {
    const MULTIPLIER: u64 = 0x5851_f42d_4c95_7f2d;
    // SAFETY: the loop changes only its own registers and the flags.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "2: imul {1}, {2}", "test {1}, {1}", "js 3f", "nop", "3: dec {0}", "jnz 2b",
            inout(reg) rounds.get() => _, inout(reg) 1u64 => _, in(reg) MULTIPLIER, options(nomem, nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "2: mul {1}, {1}, {2}", "tbnz {1}, #63, 3f", "nop", "3: subs {0}, {0}, #1", "b.ne 2b",
            inout(reg) rounds.get() => _, inout(reg) 1u64 => _, in(reg) MULTIPLIER, options(nomem, nostack),
        );
    }
}

fn add(rounds: NonZeroU64) {
    // SAFETY: the loop changes only its own registers and the flags.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "2: addsd {1}, {2}", "dec {0}", "jnz 2b",
            inout(reg) rounds.get() => _, inout(xmm_reg) 0.0f64 => _, in(xmm_reg) 1.0f64, options(nomem, nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "2: fadd {1:d}, {1:d}, {2:d}", "subs {0}, {0}, #1", "b.ne 2b",
            inout(reg) rounds.get() => _, inout(vreg) 0.0f64 => _, in(vreg) 1.0f64, options(nomem, nostack),
        );
    }
}
