//! Turns metrics into shares of the cycles.

use stallscope_evidence::Counters;

use super::topdown::is_impossible;
use crate::cause::Class;
use crate::order::Order;
use crate::{Cause, Detail, Policy};

/// Shares of the cycles, the largest first. What the counters leave open has none.
pub(crate) fn shares(counters: &Counters, policy: &Policy) -> Vec<(Class, f64)> {
    let get = |name: &str| counters.metric(name);
    if is_impossible(counters) {
        return Vec::new();
    }
    let walks = get("tlb_walk_cycles").unwrap_or(0.0);
    // Stores that bypass the caches fill no lines, and some cores count no prefetches as misses.
    let far_stalls = ["l2_miss_stalls", "l3_miss_stalls", "store_stalls", "tlb_walk_cycles"];
    let stays_in_core = far_stalls.into_iter().filter_map(get).all(|share| share < policy.dominant / 2.0);
    let memory = match (get("memory_bound"), get("l2_miss_stalls"), get("store_stalls"), get("l2_mpki")) {
        (.., Some(misses)) if misses < policy.cached_mpki && stays_in_core => Some(0.0),
        (Some(all), Some(loads), Some(stores), misses)
            if misses.is_none_or(|misses| misses < policy.streaming_mpki) =>
        {
            Some(all.min(loads + stores + walks))
        }
        (all, loads, ..) => all.or(loads).or(get("l3_miss_stalls")),
    };
    let is_tlb = walks >= policy.dominant && get("l3_miss_stalls").is_some_and(|stalls| stalls < walks / 2.0);

    // Refilling the pipeline after a wrong guess is counted for the front end, and other flushes for speculation.
    let (frontend, cost) = (get("frontend_bound").unwrap_or(0.0), get("mispredict_cost"));
    let (branches, frontend) = match (get("bad_speculation"), cost) {
        (Some(wasted), Some(cost)) => {
            let refills = (cost - wasted).clamp(0.0, frontend);
            (wasted.min(policy.most_wasted * cost) + refills, frontend - refills)
        }
        (wasted, cost) => (wasted.or(cost).unwrap_or(0.0), frontend),
    };

    let knows_all_waits = get("memory_bound").is_some() || memory == Some(0.0);
    let core = get("backend_bound").zip(memory).filter(|_| knows_all_waits).map(|(backend, memory)| backend - memory);
    // A core that counts no stalls on stores charges them to its own units.
    let may_be_stores =
        get("store_stalls").is_none() && get("l2_mpki").is_some_and(|misses| misses >= policy.streaming_mpki);
    let core = core.or(get("core_bound")).filter(|_| !may_be_stores);
    let work = get("retiring").unwrap_or(0.0) + core.unwrap_or(0.0).max(0.0);
    let dominant = |name| get(name).filter(|share| *share >= policy.dominant);
    let (compute, work) = match (dominant("fp_assist_cost"), dominant("divider_cycles")) {
        (Some(assists), _) => (Detail::Denormals.into(), work.max(assists)),
        (_, Some(divisions)) => (Detail::Division.into(), work.max(divisions.min(1.0 - memory.unwrap_or(0.0)))),
        _ => (Class::from(Cause::Compute), work),
    };

    let memory = (if is_tlb { Detail::Tlb.into() } else { Cause::Memory.into() }, memory.unwrap_or(0.0));
    let mut shares = vec![memory, (Cause::Frontend.into(), frontend), (Cause::Branches.into(), branches)];
    let losses: f64 = shares.iter().map(|(_, share)| share).sum();
    // Microcode for denormals also shows as lost slots of every kind.
    let room = if compute.detail == Some(Detail::Denormals) { 1.0 - work } else { 1.0 };
    shares.iter_mut().for_each(|(_, share)| *share *= (room / losses).min(1.0));
    shares.push((compute, work.min(1.0 - losses.min(room))));
    shares.retain(|(_, share)| *share > 0.0);
    shares.order_by(|a, b| b.1.total_cmp(&a.1));
    shares
}
