//! Threads that are bound to the same core, and memory on another NUMA node than its threads.

use std::collections::BTreeMap;

use stallscope_evidence::{Placement, Recording};
use stallscope_machine::format_cpu_list;

use crate::elapsed::Ledger;
use crate::sorting::grouped;
use crate::stalls::Charge;
use crate::units::{bytes, count, percent};
use crate::{Cause, Detail};

/// With two nodes, memory that one thread touched first is remote for half of the threads.
const NOTABLY_REMOTE: f64 = 0.35;
const LEAST_BYTES: u64 = 32 << 20;
const FEWEST_LOOKS: u64 = 6;

pub(crate) const FIRST_TOUCH: &str = "initialize the data in parallel, split as it is later used, since a page lands on the \
    node that first touches it; keep threads in place with OMP_PROC_BIND=spread. Failing that, `numactl --interleave=all`.";
pub(crate) const SPREAD: &str = "give each thread a core: OMP_PLACES=cores OMP_PROC_BIND=spread, or a wider CPU list for \
    taskset or the MPI launcher.";

/// The least share of the accesses that must cross nodes, were they spread evenly over the memory. Threads and
/// pages that are split alike may still be paired wrongly, which this cannot see.
pub(crate) fn remote_share(Placement { runs_by_node, bytes_by_node, .. }: &Placement) -> Option<f64> {
    let sum = |by_node: &BTreeMap<u32, u64>| by_node.values().fold(0u64, |sum, &amount| sum.saturating_add(amount));
    let (runs, held) = (sum(runs_by_node), sum(bytes_by_node));
    let lacking = runs_by_node.iter().map(|(node, &own)| {
        (own as f64 / runs as f64 - bytes_by_node.get(node).map_or(0.0, |&bytes| bytes as f64 / held as f64)).max(0.0)
    });
    (runs >= FEWEST_LOOKS && held >= LEAST_BYTES).then(|| lacking.sum())
}

pub(crate) fn remote_memory(placement: &Placement) -> Option<String> {
    let remote = remote_share(placement).filter(|&share| share >= NOTABLY_REMOTE)?;
    let (node, most) = placement.bytes_by_node.iter().max_by_key(|(_, bytes)| **bytes)?;
    let nodes = Vec::from_iter(placement.runs_by_node.keys().copied());
    Some(format!(
        "{} of its memory is on NUMA node {node} and its threads run on {}, so at least {} of it is remote.",
        bytes(*most),
        format_cpu_list(&nodes),
        percent(remote)
    ))
}

/// Where memory is badly placed, that is the first thing to fix about waiting for it.
pub(crate) fn blame_remote_memory(recording: &Recording, ledger: &mut Ledger) {
    if remote_memory(&recording.run.limits.placement).is_some() {
        for (charge, share) in std::mem::take(&mut ledger.entries) {
            let is_meant = charge.class.cause == Cause::Memory && charge.class.detail != Some(Detail::Capacity);
            ledger.add(share, if is_meant { Charge { class: Detail::Numa.into(), ..charge } } else { charge });
        }
    }
}

/// Busy threads that must share a core, while others go unused.
pub(crate) fn crowded_core(recording: &Recording) -> Option<String> {
    const BUSY: f64 = 0.3;
    let placement = &recording.run.limits.placement;
    let mut wanted_us = vec![0.0; recording.threads.len()];
    for slice in recording.ticks.iter().flat_map(|tick| &tick.slices) {
        wanted_us[slice.thread.index()] += slice.running_us as f64 + slice.queued_us as f64;
    }
    let busy =
        recording.threads.iter().zip(wanted_us).filter(|(_, us)| 1e3 * us >= BUSY * recording.elapsed_ns() as f64);
    let (bound, free): (Vec<_>, Vec<_>) =
        busy.map(|(thread, _)| placement.bindings.get(&thread.tid)).partition(Option::is_some);
    let by_core = grouped(bound.into_iter().flatten().map(|binding| (binding.core, &binding.cpus)));
    let unused = (placement.cores as usize).checked_sub(by_core.len() + free.len()).filter(|&cores| cores > 0)?;
    let crowd = by_core.values().max_by_key(|threads| threads.len()).filter(|threads| threads.len() > 1)?;
    Some(format!(
        "{} busy threads are bound to the same core (CPU {}), which leaves {} unused.",
        crowd.len(),
        format_cpu_list(&Vec::from_iter(crowd.iter().flat_map(|cpus| cpus.iter().copied()))),
        count(unused, "core")
    ))
}
