//! Metrics in words.

use stallscope_evidence::Counters;
use stallscope_verdict::{Cause, is_impossible};

use crate::units::{percent, rounded};

/// Each metric with the cause that it speaks of, and the words that follow its value.
const FACTS: &[(&str, Cause, &str)] = &[
    ("memory_bound", Cause::Memory, "of the issue slots wait for loads or stores"),
    ("l2_miss_stalls", Cause::Memory, "of cycles stall on loads that missed L2"),
    ("l3_miss_stalls", Cause::Memory, "of cycles stall on loads that missed L3"),
    ("store_stalls", Cause::Memory, "of cycles stall on stores"),
    ("tlb_walk_cycles", Cause::Memory, "of cycles have a page-table walk under way"),
    ("miss_cost", Cause::Memory, "of cycles go to misses of the last-level cache, if those do not overlap"),
    ("bus_utilization", Cause::Memory, "of the front-side bus's cycles are busy"),
    ("retiring", Cause::Compute, "of the issue slots do work that completes"),
    ("core_bound", Cause::Compute, "of the issue slots wait for the core's own units"),
    ("divider_cycles", Cause::Compute, "of cycles keep the divider busy"),
    ("fp_assist_cost", Cause::Compute, "of cycles go to microcode for denormal numbers, by estimate"),
    ("bad_speculation", Cause::Branches, "of the issue slots are lost to wrong paths"),
    ("mispredict_cost", Cause::Branches, "of cycles go to mispredicted branches, by estimate"),
    ("frontend_bound", Cause::Frontend, "of the issue slots stay empty for want of instructions"),
];
const WORTH_SAYING: f64 = 0.1;

pub(crate) fn evidence(counters: &Counters, cause: Cause) -> Option<String> {
    let own =
        FACTS.iter().filter(|(_, about, _)| *about == cause || (*about, cause) == (Cause::Memory, Cause::Sharing));
    let facts = own.filter_map(|(name, _, words)| {
        let share = counters.metric(name).filter(|share| *share >= WORTH_SAYING && !is_impossible(counters))?;
        Some(format!("{} {words}", percent(share)))
    });
    facts.reduce(|first, second| format!("{first}; {second}")).map(|facts| format!("By the counters, {facts}."))
}

pub(crate) fn summary(counters: &Counters) -> Option<String> {
    let get = |name: &str| counters.metric(name);
    let level_two = get("memory_bound").and(get("core_bound")).is_some();
    let back_end: &[_] = if level_two {
        &[("memory_bound", "memory"), ("core_bound", "core")]
    } else {
        &[("backend_bound", "back end")]
    };
    let slots = [("retiring", "retiring"), ("frontend_bound", "front end"), ("bad_speculation", "wrong paths")];
    let slots = slots.iter().chain(back_end).filter(|_| !is_impossible(counters));
    let slots = slots.filter_map(|(name, label)| Some(format!("{label} {}", percent(get(name)?))));
    let per_thousand = [
        ("l1d_mpki", "L1"),
        ("l2_mpki", "L2"),
        ("l3_mpki", "last-level"),
        ("dtlb_mpki", "TLB"),
        ("branch_mpki", "branch"),
    ];
    let misses = per_thousand.iter().filter_map(|(name, label)| Some(format!("{label} {}", rounded(get(name)?))));
    let list = |items: &mut dyn Iterator<Item = String>| items.reduce(|first, second| format!("{first}, {second}"));
    let facts = [
        get("ipc").map(|ipc| format!("{ipc:.2} instructions a cycle")),
        list(&mut { slots }).map(|slots| format!("issue slots: {slots}")),
        list(&mut { misses }).map(|misses| format!("misses in 1,000 instructions: {misses}")),
        get("memory_bandwidth")
            .map(|rate| format!("the whole machine moves {} GB/s to and from memory", rounded(rate))),
        get("memory_bandwidth_estimate")
            .filter(|_| get("memory_bandwidth").is_none())
            .map(|rate| format!("it reads at least {} GB/s from memory, by estimate", rounded(rate))),
        get("bus_utilization").map(|share| format!("the front-side bus is {} busy", percent(share))),
    ];
    let share = counters.core_share.map(|share| format!(", which ran {} of it", percent(share))).unwrap_or_default();
    let core = counters.core.as_ref().map(|core| format!(" on {core}{share}")).unwrap_or_default();
    facts
        .into_iter()
        .flatten()
        .reduce(|first, second| format!("{first}; {second}"))
        .map(|facts| format!("Counters{core}: {facts}."))
}
