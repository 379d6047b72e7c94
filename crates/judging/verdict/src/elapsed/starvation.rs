//! Says why threads that are ready get no CPU.

use stallscope_evidence::Limits;

use super::Ledger;
use crate::charge::Charge;
use crate::{Detail, Policy};

/// Returns the part of the running time that the hypervisor took, if that is worth counting.
pub(super) fn steal(limits: &Limits, policy: &Policy) -> f64 {
    limits.steal.filter(|&steal| steal >= policy.notable_steal).unwrap_or(0.0)
}

pub(super) fn of_queueing(limits: &Limits, policy: &Policy) -> Detail {
    let is_throttled = limits.quota.is_some_and(|it| it.throttled_periods as f64 > policy.lasting * it.periods as f64);
    if is_throttled { Detail::Quota } else { Detail::Oversubscribed }
}

/// Other programs are to blame for the CPUs that this one would have used, if they were seen to use them. It queues behind
/// itself for what it wants beyond those.
pub(super) fn blame_neighbours(limits: &Limits, ledger: &mut Ledger, policy: &Policy) {
    let (wanted, cpus) = (ledger.running + ledger.queued, f64::from(limits.cpus));
    let (withheld, excess) = (wanted.min(cpus) - ledger.running, (wanted - cpus).max(0.0));
    let taken: f64 = limits.neighbours.iter().map(|neighbour| neighbour.cpus).sum();
    if withheld > excess && taken > policy.large_share * withheld {
        let queueing = ledger.entries.extract_if(.., |charge, _| charge.class.detail == Some(Detail::Oversubscribed));
        let share = queueing.map(|(_, share)| share).sum();
        ledger.add(share, Charge::unplaced(Detail::Neighbour));
    }
}
