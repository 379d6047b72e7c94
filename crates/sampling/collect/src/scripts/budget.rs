//! Keeps the readings of frames to a small part of a CPU, since the program stands still for each.

use stallscope_perf_sys::own::{cpu_ns, monotonic_ns};

/// Reading takes at most one part in this many of the time.
const COST_DIVISOR: u64 = 150;
/// The first readings of a process find its names, and may take this much longer.
const HEAD_START_NS: u64 = 300_000_000;

#[derive(Default)]
pub(crate) struct Budget {
    paid_until_ns: u64,
}

impl Budget {
    /// Returns None while earlier readings are still being paid for. The caller has allowed for `free_ns` of each already.
    pub fn spend<T>(&mut self, free_ns: u64, read: impl FnOnce() -> Option<T>) -> Option<T> {
        let now_ns = Some(monotonic_ns()).filter(|now_ns| self.paid_until_ns <= now_ns + HEAD_START_NS)?;
        let (before_ns, result) = (cpu_ns(), read());
        self.paid_until_ns =
            self.paid_until_ns.max(now_ns) + COST_DIVISOR * cpu_ns().saturating_sub(before_ns + free_ns);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dear_reading_holds_up_the_next_unless_it_was_allowed_for() {
        let dear = || {
            let end_ns = cpu_ns() + 200_000_000;
            std::iter::repeat_with(cpu_ns).find(|&now_ns| now_ns > end_ns)
        };
        for (free_ns, next) in [(0, None), (3_600_000_000_000, Some(()))] {
            let mut budget = Budget::default();
            assert!(budget.spend(free_ns, dear).is_some());
            assert_eq!(budget.spend(0, || Some(())), next);
        }
    }
}
