//! Threads that are bound to the same core, and memory on another NUMA node than its threads.

use std::collections::BTreeMap;

use stallscope_evidence::{Placement, Recording};

use crate::charge::Charge;
use crate::elapsed::Ledger;
use crate::order::grouped;
use crate::significance::Precision;
use crate::{Cause, Detail, Policy};

/// Less memory than this fits the caches, wherever it lies.
const LEAST_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct RemoteMemory {
    /// This node has the most of the program's memory.
    pub node: u32,
    pub bytes: u64,
    pub running_nodes: Vec<u32>,
    pub least_remote_share: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CrowdedCore {
    pub threads: usize,
    pub cpus: Vec<u32>,
    pub unused_cores: usize,
}

/// The least share of the accesses that must cross nodes, were they spread evenly over the memory. Threads and
/// pages that are split alike may still be paired wrongly, which this cannot see.
pub(crate) fn remote_share(Placement { runs_by_node, bytes_by_node, .. }: &Placement) -> Option<f64> {
    let sum = |by_node: &BTreeMap<u32, u64>| by_node.values().fold(0u64, |sum, &amount| sum.saturating_add(amount));
    let (runs, held) = (sum(runs_by_node), sum(bytes_by_node));
    let lacking = runs_by_node.iter().map(|(node, &own)| {
        (own as f64 / runs as f64 - bytes_by_node.get(node).map_or(0.0, |&bytes| bytes as f64 / held as f64)).max(0.0)
    });
    (runs >= Precision::Rough.samples() as u64 && held >= LEAST_BYTES).then(|| lacking.sum())
}

pub(crate) fn remote_memory(placement: &Placement, policy: &Policy) -> Option<RemoteMemory> {
    let remote = remote_share(placement).filter(|&share| share >= policy.notably_remote)?;
    let (node, most) = placement.bytes_by_node.iter().max_by_key(|(_, bytes)| **bytes)?;
    let running_nodes = placement.runs_by_node.keys().copied().collect();
    Some(RemoteMemory { node: *node, bytes: *most, running_nodes, least_remote_share: remote })
}

/// Where memory is badly placed, that is the first thing to fix about waiting for it.
pub(crate) fn blame_remote_memory(recording: &Recording, ledger: &mut Ledger, policy: &Policy) {
    if remote_memory(&recording.run.limits.placement, policy).is_some() {
        for (charge, share) in std::mem::take(&mut ledger.entries) {
            let is_meant = charge.class.cause == Cause::Memory && charge.class.is_in_core();
            ledger.add(share, if is_meant { Charge { class: Detail::Numa.into(), ..charge } } else { charge });
        }
    }
}

/// Busy threads that must share a core, while others go unused.
pub(crate) fn crowded_core(recording: &Recording, policy: &Policy) -> Option<CrowdedCore> {
    let placement = &recording.run.limits.placement;
    let mut wanted_us = vec![0.0; recording.threads.len()];
    for slice in recording.ticks.iter().flat_map(|tick| &tick.slices) {
        wanted_us[slice.thread.index()] += slice.running_us as f64 + slice.queued_us as f64;
    }
    let busy = recording
        .threads
        .iter()
        .zip(wanted_us)
        .filter(|(_, us)| 1e3 * us >= policy.large_share * recording.elapsed_ns() as f64);
    let (bound, free): (Vec<_>, Vec<_>) =
        busy.map(|(thread, _)| placement.bindings.get(&thread.tid)).partition(Option::is_some);
    let by_core = grouped(bound.into_iter().flatten().map(|binding| (binding.core, &binding.cpus)));
    let unused = (placement.cores as usize).checked_sub(by_core.len() + free.len()).filter(|&cores| cores > 0)?;
    let crowd = by_core.values().max_by_key(|threads| threads.len()).filter(|threads| threads.len() > 1)?;
    let cpus = crowd.iter().flat_map(|cpus| cpus.iter().copied()).collect();
    Some(CrowdedCore { threads: crowd.len(), cpus, unused_cores: unused })
}
