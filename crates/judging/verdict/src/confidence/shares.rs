//! Doubts that the sizes of the shares raise, whatever they were measured with.

use super::Doubt;
use crate::{Cause, Policy};

/// `shares` has each cause's part of all that is judged, and `is_sure` says whether the leading cause's evidence is.
pub(crate) fn of_shares(
    leading: Cause,
    shares: impl Iterator<Item = (Cause, f64)>,
    is_sure: bool,
    policy: &Policy,
) -> Vec<Doubt> {
    let (own, rivals): (Vec<_>, Vec<_>) = shares.partition(|(cause, _)| *cause == leading);
    let share: f64 = own.iter().map(|(_, share)| share).sum();
    let small =
        (share < policy.clear_share).then_some(Doubt::SmallShare { share, is_grave: share < policy.large_share });
    let rival =
        rivals.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, its)| share < policy.clear_lead * its);
    let close =
        rival.map(|(rival, its)| Doubt::CloseRival { rival, is_grave: !is_sure && share < policy.narrow_lead * its });
    [small, close, (!is_sure).then_some(Doubt::AmbiguousEvidence)].into_iter().flatten().collect()
}
