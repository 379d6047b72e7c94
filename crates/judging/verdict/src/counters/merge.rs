//! Holds the counters against the samples. The counters know the class better, and the samples the place.

use stallscope_evidence::Counters;

use super::shares;
use crate::charge::Charge;
use crate::elapsed::Ledger;
use crate::stalls::Stalls;
use crate::{Cause, Detail, Policy, Spent};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Agreement {
    /// There are no counters, or they settle nothing.
    Unknown,
    Agree(Cause),
    /// The samples alone said this, and the shares now follow the counters.
    Overruled(Cause),
    /// The counters lean to this, and the samples stand.
    Disputed(Cause),
}

/// To the counters, a line from another core is memory.
fn as_counted(cause: Cause) -> Cause {
    if cause == Cause::Sharing { Cause::Memory } else { cause }
}

pub(crate) fn reconcile(counters: &Counters, stalls: &Stalls, ledger: &mut Ledger, policy: &Policy) -> Agreement {
    let counted = if counters.core_share.is_none_or(|share| share >= policy.counted_work) {
        shares(counters, policy)
    } else {
        Vec::new()
    };
    let classes = || stalls.samples.iter().map(|sample| sample.charge.class);
    let in_user_code = classes().filter(|class| class.spent() != Spent::InKernel).count();
    let is_work =
        classes().filter(|class| class.is_in_core()).count() as f64 > policy.counted_work * in_user_code as f64;
    let sampled = Vec::from_iter(
        ledger.entries.iter().map(|(charge, share)| (*charge, *share)).filter(|(charge, _)| charge.class.is_in_core()),
    );
    let sum = |wanted: &dyn Fn(Cause) -> bool| -> f64 {
        sampled.iter().filter(|(charge, _)| wanted(charge.class.cause)).map(|(_, share)| share).sum()
    };
    let by_samples = Cause::ALL
        .iter()
        .copied()
        .filter(|cause| cause.spent() == Spent::InCore)
        .max_by(|a, b| sum(&|cause| cause == *a).total_cmp(&sum(&|cause| cause == *b)));
    let (Some(&(leading, share)), Some(by_samples), true) =
        (counted.first(), by_samples, is_work && !sampled.is_empty())
    else {
        return Agreement::Unknown;
    };
    let (all, known) = (sum(&|_| true), counted.iter().map(|(_, share)| share).sum::<f64>());
    let counted_share = |cause| counted.iter().find(|(class, _)| class.cause == cause).map_or(0.0, |(_, share)| *share);

    let may_be_stores = (as_counted(by_samples), leading.cause) == (Cause::Memory, Cause::Compute)
        && counters.metric("store_stalls").is_none()
        && counters.metric("retiring").is_none_or(|share| share < policy.decisive);

    if leading.cause == as_counted(by_samples) && share >= 1.0 - known {
        if leading.detail == Some(Detail::Tlb) {
            for (charge, share) in sampled.iter().filter(|(charge, _)| charge.class.cause == Cause::Memory) {
                ledger.entries.remove(charge);
                ledger.add(*share, Charge { class: leading, ..*charge });
            }
        }
        return Agreement::Agree(by_samples);
    } else if may_be_stores || policy.narrow_lead * (counted_share(as_counted(by_samples)) + 1.0 - known) >= share {
        return Agreement::Unknown;
    } else if share < policy.decisive || by_samples == Cause::Sharing {
        return Agreement::Disputed(leading.cause);
    }
    ledger.entries.retain(|charge, _| !charge.class.is_in_core());
    for &(class, share) in &counted {
        // Where the samples found next to none of this class, it is where the time goes.
        let has_own = sum(&|cause| as_counted(cause) == class.cause) > policy.large_share * all * share;
        let places = sampled.iter().filter(|(charge, _)| !has_own || as_counted(charge.class.cause) == class.cause);
        let recharged = places
            .map(|&(charge, amount)| (if has_own { charge } else { Charge { class, clue: None, ..charge } }, amount));
        ledger.spread(all * share / known, recharged);
    }
    Agreement::Overruled(by_samples)
}
