//! Known work on this thread, against which counters are tried.

use std::arch::asm;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

/// Runs `work` on one of `cpus`, if given. None if this thread may run on none of them.
pub fn on_one_of<T>(cpus: Option<&[u32]>, work: impl FnOnce() -> T) -> Option<T> {
    let Some(cpus) = cpus else { return Some(work()) };
    let (this_thread, mut wanted) = (Pid::from_raw(0), CpuSet::new());
    let before = sched_getaffinity(this_thread).ok()?;
    cpus.iter().try_for_each(|&cpu| wanted.set(cpu as usize)).ok()?;
    sched_setaffinity(this_thread, &wanted).ok()?;
    let result = work();
    sched_setaffinity(this_thread, &before).ok().map(|()| result)
}

/// Loads, stores, misses, faults, wrong guesses, divisions, floats, atomics and a system call.
pub fn varied_work() {
    const WORDS: usize = 32 << 10;
    let (mut table, shared, mut state, mut sum) = (vec![0u64; WORDS], AtomicU64::new(0), 1u64, 1.0f64);
    for _ in 0..2_000 {
        state = state.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23) ^ 1;
        table[state as usize % WORDS] += state % black_box(7);
        if state & 1 << 40 == 0 {
            shared.fetch_add(1, Ordering::SeqCst);
        } else {
            sum = black_box(sum).sqrt() + 1.0;
        }
    }
    black_box((table, shared, sum, nix::unistd::getppid()));
}

/// Executes exactly two instructions in each round.
pub fn count_down(rounds: std::num::NonZeroU64) {
    // SAFETY: the loop changes only its own register and the flags.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("2: dec {0}", "jnz 2b", inout(reg) rounds.get() => _, options(nomem, nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("2: subs {0}, {0}, #1", "b.ne 2b", inout(reg) rounds.get() => _, options(nomem, nostack));
    }
}
