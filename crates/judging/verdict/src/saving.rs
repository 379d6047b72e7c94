//! Predicts what following a finding's advice saves.
//!
//! What is at stake comes from the shares. No change removes all of that, and the parts below are the most that such cures
//! in `workloads` removed. `cargo bench --bench savings` holds the predictions against those.

use crate::{Advice, Cause, Change, Detail, Fact, Finding, Place, Saving, Spent};

/// A range reaches down from its top by this part of that, but is no wider than the second.
const SPREAD: f64 = 0.5;
const WIDEST: f64 = 0.29;
/// No program is left with less than this part of its time.
const ALWAYS_LEFT: f64 = 0.02;

impl Saving {
    pub fn middle(self) -> f64 {
        self.low.midpoint(self.high)
    }

    /// `finding` is one of `all`, `lanes` threads could work at once, and other threads need `left` of the time in any case.
    pub(crate) fn of(finding: &Finding, all: &[Finding], lanes: usize, left: f64) -> Option<Self> {
        let part = match &finding.advice {
            _ if matches!(finding.cause, Cause::Idle | Cause::Inconclusive) => return None,
            Advice::Change(change) => part_by_change(change),
            // A team's share is of the speed-up that it could have, which leaves one lane's time.
            _ if finding.cause.spent() == Spent::OnTeammates => (1.0 - 1.0 / lanes.max(2) as f64) * TEAM_MARGIN,
            _ => part_by_cause(finding),
        };
        let is_of_team = matches!(finding.cause.spent(), Spent::OnTeammates | Spent::InQueue);
        let most = part * if is_of_team { finding.share } else { at_stake(finding, all) };
        let next_stage = finding.facts.iter().find_map(|fact| match fact {
            Fact::SetsPace { stages: [(_, own), (_, next)] } => Some(1.0 - next / own),
            _ => None,
        });
        let high = most.min(next_stage.unwrap_or(1.0)).min(1.0 - left.max(ALWAYS_LEFT)).max(0.0);
        let rounded = |share: f64| (share * 100.0).round() / 100.0;
        Some(Self { low: rounded(high - (SPREAD * high).min(WIDEST)), high: rounded(high) })
    }
}

/// Waking each other costs a team more than the waits themselves.
const TEAM_MARGIN: f64 = 1.25;

fn at_stake(finding: &Finding, all: &[Finding]) -> f64 {
    let is_for_one_place = match &finding.advice {
        Advice::Change(change) => {
            !matches!(**change, Change::Optimize(_) | Change::UseHugePages | Change::AllocateOnce(_))
        }
        _ => finding.cause.spent() == Spent::InCore,
    };
    let first = finding.places.first();
    let own = first.filter(|_| is_for_one_place).map_or(finding.share, |place| place.share).midpoint(finding.share);
    let beside = |is_counted: &dyn Fn(Cause) -> bool| {
        let others =
            all.iter().filter(|it| it.cause != finding.cause && is_counted(it.cause)).flat_map(|it| &it.places);
        others
            .filter(|place| first.is_some_and(|first| is_same_code(first, place)))
            .map(|place| place.share)
            .sum::<f64>()
    };
    let is_of_calls = |cause| matches!(cause, Cause::Waiting | Cause::Syscalls);
    let is_of_data = |cause| matches!(cause, Cause::Memory | Cause::PageFaults | Cause::Allocator | Cause::Gc);
    let is_to_do_less = finding.cause == Cause::Compute
        && matches!(finding.detail, None | Some(Detail::Throughput | Detail::Interpreter));
    // A small finding does not get the credit for a larger one.
    let lesser = |is_counted: &dyn Fn(Cause) -> bool| {
        beside(&|cause| is_counted(cause) && all.iter().all(|it| it.cause != cause || it.share <= finding.share))
    };
    let along = match finding.advice {
        Advice::Change(_) => 0.0,
        // Work that is not done takes its misses and its garbage with it.
        _ if is_to_do_less => lesser(&|cause| !cause.is_wait()),
        // Data that is not made anew is not allocated, faulted in or fetched.
        _ if is_of_data(finding.cause) => lesser(&is_of_data),
        // A call that is not made takes no time in the kernel, and no wait.
        _ if is_of_calls(finding.cause) => lesser(&is_of_calls),
        _ => 0.0,
    };
    // Teammates that wait for this code wait less as it gets faster.
    ((own + along) / (1.0 - lesser(&|cause| cause.spent() == Spent::OnTeammates)).max(ALWAYS_LEFT)).min(1.0)
}

/// Code without names is known by its command.
fn is_same_code(one: &Place, other: &Place) -> bool {
    match (&one.location.function, &one.location.command) {
        (Some(_), _) => one.location.function == other.location.function,
        (None, command) => one.goes_by_command && *command == other.location.command,
    }
}

fn part_by_change(change: &Change) -> f64 {
    match change {
        Change::SplitOff(fields) => 1.0 - fields.used_bytes as f64 / fields.element_bytes.max(1) as f64,
        Change::Vectorize { factor, .. } | Change::WidenVectors { factor, .. } => 1.0 - 1.0 / (*factor).max(1) as f64,
        Change::AllocateOnce(_) | Change::Optimize(_) | Change::Pad { .. } => 1.0,
        Change::SwapLoops(_) | Change::VisitInOrder(_) | Change::PackNodes(_) => 0.95,
        Change::Part(_) | Change::MatchStore { .. } => 0.9,
        Change::PassLessOften(_) | Change::UseHugePages => 0.8,
        Change::WorkInTiles(_) | Change::Stagger => 0.6,
    }
}

fn part_by_cause(finding: &Finding) -> f64 {
    match (finding.cause, finding.detail) {
        (_, Some(Detail::Bandwidth)) => 0.85,
        (Cause::Gc | Cause::Compute | Cause::Branches | Cause::Frontend | Cause::Memory | Cause::Sharing, _) => 0.95,
        _ => 1.0,
    }
}
