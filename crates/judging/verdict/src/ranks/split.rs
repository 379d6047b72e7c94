//! Divides the ranks' time inside MPI into communication and imbalance, by call site.

use std::collections::BTreeMap;

use super::{MpiCall, RankAccount};
use crate::Location;
use crate::order::grouped;

/// Seconds, as the mean over the ranks.
pub(super) struct CallTimes<'a> {
    pub call: &'a MpiCall,
    pub communication: f64,
    pub imbalance: f64,
}

/// Hosts may have the program in different folders.
fn key(MpiCall { call, location: Location { function, line, offset, .. }, .. }: &MpiCall) -> impl Ord + Clone {
    (call, function, line, offset.filter(|_| line.is_none()))
}

/// At a call that all ranks leave together, the last to come waits for nobody, so its time is the
/// communication. One rank's send pairs with another's receive elsewhere, so all other calls are pooled.
pub(super) fn by_site<'a>(accounts: &'a [RankAccount]) -> Vec<CallTimes<'a>> {
    let calls = || accounts.iter().enumerate().flat_map(|(rank, it)| it.calls.iter().map(move |call| (rank, call)));
    let is_pooled = |call: &MpiCall| {
        !crate::roles::mpi::libraries()
            .flat_map(|it| it.collectives)
            .any(|name| call.call.as_ref().is_some_and(|it| it.starts_with(name)))
    };
    // Ranks may reach the same collective call from different lines.
    let sites_of_call = grouped(calls().map(|(_, call)| (&call.call, key(call))));
    let ranks_at_site = grouped(calls().map(|(rank, call)| (key(call), rank)));
    let pool = |call: &'a MpiCall| {
        let is_common = |site: &_| 2 * ranks_at_site[site].len() > accounts.len();
        let MpiCall { call: name, .. } = call;
        (!is_pooled(call)).then(|| (name, sites_of_call[&name].iter().all(is_common).then(|| key(call))))
    };
    let unexplained = |call: &MpiCall| call.seconds * (1.0 - call.while_others_work.unwrap_or(0.0));

    let mut sites = BTreeMap::new();
    for calls in grouped(calls().map(|(rank, call)| (pool(call), (rank, call)))).into_values() {
        let mut totals = vec![0.0; accounts.len()];
        calls.iter().for_each(|&(rank, call)| totals[rank] += unexplained(call));
        let least = totals.iter().copied().fold(f64::INFINITY, f64::min);
        for (rank, call) in calls {
            let communication = unexplained(call) * least / totals[rank].max(f64::MIN_POSITIVE);
            let site = sites.entry(key(call)).or_insert(CallTimes { call, communication: 0.0, imbalance: 0.0 });
            site.communication += communication / accounts.len() as f64;
            site.imbalance += (call.seconds - communication).max(0.0) / accounts.len() as f64;
        }
    }
    sites.into_values().collect()
}
