//! How many stops a thread may cost.
//!
//! A stop takes from 5 µs on bare metal to 40 in a virtual machine. The rates here come to about 1% at 30 µs.

/// The entry and the exit.
const STOPS_OF_A_CALL: f64 = 2.0;
/// A thread that owes more stops than this is making calls too fast to be stopped at each.
const HURRY: f64 = 64.0;
const OWN_STOPS_A_SECOND: f64 = 250.0;
/// All threads share these. They cover a program's start, and later let us follow a hurried thread for a while.
const SHARED_STOPS: f64 = 500.0;
const SHARED_STOPS_A_SECOND: f64 = 100.0;
/// Fewer shared stops than this would not last until the next round of samples.
const SHORTEST_STINT: f64 = 20.0;
/// So many sturdy calls in a row are taken as a sign that no fragile one is near.
const STURDY_STREAK: u32 = 32;
/// Stops that nothing can spare a thread are borne up to here, and then it is let go.
const UNBEARABLE: f64 = 4000.0;
const BEARABLE_STOPS_A_SECOND: f64 = 1000.0;

/// An amount that drains at a steady rate.
#[derive(Clone, Copy, Default)]
struct Debt {
    stops: f64,
    at_ns: u64,
}

impl Debt {
    fn add(&mut self, stops: f64, now_ns: u64, drained_a_second: f64) -> f64 {
        let drained = now_ns.saturating_sub(self.at_ns) as f64 * drained_a_second / 1e9;
        *self = Self { stops: (self.stops - drained).max(0.0) + stops, at_ns: now_ns };
        self.stops
    }
}

#[derive(Default)]
pub(super) struct SharedAllowance {
    debt: Debt,
    is_spent: bool,
}

impl SharedAllowance {
    fn pay(&mut self, stops: f64, now_ns: u64) -> bool {
        let left = SHARED_STOPS - self.debt.add(0.0, now_ns, SHARED_STOPS_A_SECOND);
        self.is_spent = left < if self.is_spent { SHORTEST_STINT } else { stops };
        self.debt.stops += if self.is_spent { 0.0 } else { stops };
        !self.is_spent
    }
}

#[derive(Default)]
pub(super) struct Allowance {
    calls: Debt,
    unavoidable: Debt,
    sturdy_streak: u32,
}

impl Allowance {
    /// Counts a system call, and says whether stopping at it was affordable.
    pub fn affords_call(&mut self, is_sturdy: bool, shared: &mut SharedAllowance, now_ns: u64) -> bool {
        self.sturdy_streak = if is_sturdy { self.sturdy_streak.saturating_add(1) } else { 0 };
        let is_hurried = self.calls.add(STOPS_OF_A_CALL, now_ns, OWN_STOPS_A_SECOND) > HURRY;
        self.calls.stops = self.calls.stops.min(HURRY);
        !is_hurried || shared.pay(STOPS_OF_A_CALL, now_ns)
    }

    pub fn makes_only_sturdy_calls(&self) -> bool {
        self.sturdy_streak >= STURDY_STREAK
    }

    /// The thread has run unseen, or is a new program whose loader is about to run. A call that comes soon is hurried.
    pub fn expect_hurry(&mut self, now_ns: u64) {
        (self.calls, self.sturdy_streak) = (Debt { stops: HURRY, at_ns: now_ns }, STURDY_STREAK);
    }

    /// False once the thread costs too much to be followed.
    pub fn bears(&mut self, stops: u32, now_ns: u64) -> bool {
        self.unavoidable.add(stops.into(), now_ns, BEARABLE_STOPS_A_SECOND) <= UNBEARABLE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of ten seconds' calls are afforded.
    fn afforded(calls_a_second: u64) -> usize {
        let (mut own, mut shared) = (Allowance::default(), SharedAllowance::default());
        let times = (0..10 * calls_a_second).map(|call| call * 1_000_000_000 / calls_a_second);
        times.filter(|&now_ns| own.affords_call(true, &mut shared, now_ns)).count()
    }

    #[test]
    fn few_calls_are_all_afforded_and_many_only_at_a_fixed_rate() {
        assert_eq!(afforded(100), 1000);
        assert!((700..900).contains(&afforded(100_000)), "{}", afforded(100_000));
    }

    #[test]
    fn a_burst_is_borne_and_a_flood_is_not() {
        let mut own = Allowance::default();
        assert!((0..1000).all(|call| own.bears(2, call * 1000)));
        assert!((0..10_000).all(|call| own.bears(2, 10_000_000_000 + call * 2_500_000)));
        assert!(!(0..3000).all(|call| own.bears(2, 40_000_000_000 + call * 1000)));
    }
}
