//! Tries whether a verdict would have come out otherwise, with other samples or with other choices of ours.

use super::Doubt;
use crate::{Cause, Policy};

/// Every value of the policy is moved by this part at once.
const NUDGE: f64 = 0.3;
/// Each pattern of ups and downs is also tried reversed, so that every value moves both ways.
const PATTERNS: u64 = 2;
/// Speeds and company come from samples close in time, so samples are dealt out to the halves by whole stretches.
const STRETCH_NS: u64 = 20_000_000;

/// `judge` gives the verdict's cause under another policy.
pub(crate) fn under_other_policies(usual: Cause, policy: &Policy, judge: impl Fn(&Policy) -> Cause) -> Option<Doubt> {
    let trials = (0..PATTERNS).flat_map(|pattern| [false, true].map(|is_reversed| (pattern, is_reversed)));
    let nudged = trials.map(|(pattern, is_reversed)| {
        // The name decides, so that a new value in the policy leaves the others' trials as they were.
        policy.moved(|name| {
            if coin(name.bytes().map(u64::from).chain([pattern])) == is_reversed { 1.0 + NUDGE } else { 1.0 - NUDGE }
        })
    });
    nudged.map(|policy| judge(&policy)).find(|&cause| cause != usual).map(Doubt::DependsOnPolicy)
}

/// `judge` gives the verdict's cause from one half of the evidence, if that half has enough to judge.
pub(crate) fn on_each_half(usual: Cause, judge: impl FnMut(Half) -> Option<Cause>) -> Option<Doubt> {
    [Half(false), Half(true)].into_iter().filter_map(judge).find(|&cause| cause != usual).map(Doubt::DependsOnSamples)
}

#[derive(Clone, Copy)]
pub(crate) struct Half(bool);

impl Half {
    /// Of each pair of neighbours, one is in each half. Which one is pseudo-random, so that no periodic program
    /// shows one phase to each.
    pub fn has(self, number: u64) -> bool {
        (coin([number / 2]) == number.is_multiple_of(2)) == self.0
    }

    pub fn has_time(self, time_ns: u64) -> bool {
        self.has(time_ns / STRETCH_NS)
    }
}

/// It falls the same way on every machine, so that a recording gets the same verdict everywhere.
fn coin(seeds: impl IntoIterator<Item = u64>) -> bool {
    let mixed = seeds.into_iter().fold(0, |mixed: u64, seed| fastrand::Rng::with_seed(mixed ^ seed).u64(..));
    mixed.is_multiple_of(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_halves_share_every_pair_and_follow_no_period() {
        let first = Vec::from_iter((0..1000).filter(|&number| Half(false).has(number)));
        assert!((0..1000).all(|number| Half(true).has(number) != first.contains(&number)));
        assert_eq!(Vec::from_iter(first.iter().map(|number| number / 2)), Vec::from_iter(0..500));
        assert!((200..300).contains(&first.iter().filter(|number| number.is_multiple_of(2)).count()));
    }

    #[test]
    fn a_verdict_near_any_threshold_is_doubted_from_either_side_and_one_far_from_it_is_not() {
        let doubt = |measured: f64| {
            let judge = |policy: &Policy| if measured > policy.fast_stream { Cause::Memory } else { Cause::Compute };
            under_other_policies(judge(&Policy::USUAL), &Policy::USUAL, judge)
        };
        let expected = [None, Some(Cause::Memory), Some(Cause::Compute), None].map(|it| it.map(Doubt::DependsOnPolicy));
        assert_eq!([0.5, 0.9, 1.1, 1.5].map(|times| doubt(times * Policy::USUAL.fast_stream)), expected);
    }
}
