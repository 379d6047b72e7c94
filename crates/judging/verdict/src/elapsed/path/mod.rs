//! Divides a job's elapsed time along its critical path.
//!
//! A long wait is no bottleneck, and a busy thread is not always one: what counts is whether the end of the job depends
//! on it. `nodes` and `edges` are the graph of who waits for whom. `walk` goes back through the run, `branches` follows the
//! waits at each step, and `blame` charges what they lead to. A helper needs no rule, since it is never on the path.

mod batches;
mod blame;
mod branches;
mod edges;
mod nodes;
mod polling;
mod run;
mod teams;
mod wakers;
mod walk;

use stallscope_evidence::Recording;

use super::ledger::{Ledger, Path};
use crate::Policy;
use crate::sorting::heaviest;

pub(super) use run::Run;

/// Ranks wait for each other inside MPI, where no call shows for whom.
pub(super) fn can_be_followed(recording: &Recording) -> bool {
    let calls = &recording.ties.calls;
    let shows_calls = calls.is_empty() || calls.iter().any(|call| !call.is_hidden);
    !recording.ties.lifetimes.is_empty() && shows_calls && recording.run.ranks.is_empty()
}

/// Each of `policies` draws the teams in its own way, and their divisions are averaged. The path is that of the middle one.
pub(super) fn divide(run: Run, policies: &[Policy], ledger: &mut Ledger) {
    let (wakers, polling, batches) = (wakers::Wakers::of(run), polling::Polling::of(run), batches::Batches::find(run));
    let all_teams = Vec::from_iter(policies.iter().map(|policy| teams::find(run, &wakers, policy)));
    let mut path = Path::default();
    for alike in all_teams.chunk_by(|one, other| one == other) {
        let nodes = nodes::Nodes::new(run, &alike[0]);
        let (weight, legs, teams) = (alike.len() as f64 / policies.len() as f64, Vec::new(), Vec::new());
        let mut blame =
            blame::Blame { run, nodes: &nodes, batches: &batches, ledger, path: &mut path, weight, legs, teams };
        let edges = edges::Edges { run, nodes: &nodes, wakers: &wakers, polling: &polling };
        walk::walk(&edges, |during, moment, branch| blame.take(during, moment, branch));
        let blame::Blame { legs, teams, .. } = blame;
        if alike[0] == all_teams[policies.len() / 2] {
            let team = heaviest(teams.into_iter()).and_then(|node| nodes.all[node].team);
            (ledger.lanes, ledger.is_team_alike) = team.map_or((1, true), |team| (team.lanes, team.is_alike));
            path.legs = legs.into_iter().rev().collect();
        }
    }
    for moment in run.moments {
        let weight = moment.length_ns / run.recording.elapsed_ns() as f64;
        ledger.running += weight * moment.parts.iter().map(|part| part.running + part.collected()).sum::<f64>();
        ledger.queued += weight * moment.parts.iter().map(|part| part.queued).sum::<f64>();
    }
    ledger.path = Some(path);
}
