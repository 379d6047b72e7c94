//! Divides elapsed time among causes.
//!
//! Time on the CPU is not elapsed time: while one thread computes and another waits for it, the
//! waiting is what makes the program slow. So the run is cut into moments, and each is divided. For a job, `path`
//! says whose moment it is. For a server, and for evidence without the facts of its waits, `team` does.

mod ledger;
mod left_out;
pub(crate) mod lives;
pub(crate) mod moment;
pub(crate) mod moments;
mod off_cpu_rows;
mod outside;
mod overlap;
mod path;
mod runtimes;
mod sampled;
pub(crate) mod shares;
mod starvation;
mod tasks;
pub(crate) mod team;
mod waits;
pub(crate) mod work;

use stallscope_evidence::{Recording, Source};

use left_out::LeftOut;

use crate::Policy;
use crate::roles::Roles;
use crate::stalls::Stalls;

pub(crate) use ledger::{Ledger, Leg};
pub(crate) use off_cpu_rows::off_cpu_rows;
pub(crate) use waits::class_of_wait;

/// A thread is a worker or a helper, and the whole division turns on that. So the run is divided with the bar for a worker
/// at each of these heights, and a thread near the bar counts in part.
const WORKER_BARS: [f64; 5] = [0.6, 0.8, 1.0, 1.25, 1.67];

pub(crate) fn divide(recording: &Recording, stalls: &Stalls, roles: &Roles, policy: &Policy) -> Ledger {
    if let Source::File(facts) = recording.run.source {
        let mut ledger = sampled::divide(recording, stalls, facts, policy);
        runtimes::blame(recording, roles, &[], &mut ledger, policy);
        return ledger;
    }
    let splitter = work::WorkSplitter::new(recording, stalls, policy);
    let mut moments = moments::cut(&splitter, roles, policy.moment_ms);
    let lives = lives::lives(recording, stalls, roles, &moments);
    let team = team::Team::find(recording, &lives, roles, &moments, policy);
    let policies = WORKER_BARS.map(|factor| {
        let (least_worker, least_alike_worker) = (factor * policy.least_worker, factor * policy.least_alike_worker);
        Policy { least_worker, least_alike_worker, ..policy.clone() }
    });
    if team.is_server {
        drop(std::mem::take(&mut moments));
        moments = moments::cut(&splitter, roles, policy.server_moment_ms);
    }

    let faults = recording
        .ticks
        .iter()
        .flat_map(|tick| &tick.slices)
        .fold(0u64, |total, slice| total.saturating_add(slice.faults));
    let mut ledger = Ledger {
        lanes: team.lanes,
        is_server: team.is_server,
        is_team_alike: team.is_alike,
        left_out: LeftOut::of(recording, stalls, &team, &moments),
        churns: splitter.churns(),
        faults,
        ..Ledger::default()
    };
    // Only perf records show the starts and ends of processes that live between two looks.
    let misses_steps = ledger.churns && !matches!(recording.run.source, Source::Perf { .. });
    if !team.is_server && !misses_steps && path::can_be_followed(recording) {
        let run = path::Run { recording, stalls, roles, moments: &moments, lives: &lives, policy };
        path::divide(run, &policies, &mut ledger);
    } else {
        let others = policies.iter().filter(|_| !team.is_server);
        let others = Vec::from_iter(others.map(|policy| team::Team::find(recording, &lives, roles, &moments, policy)));
        let teams = Vec::from_iter(
            others
                .iter()
                .map(|other| if other.is_server { &team } else { other })
                .chain(team.is_server.then_some(&team)),
        );
        for alike in teams.chunk_by(|one, other| one == other) {
            let mut divider = shares::Divider::new(recording, stalls, roles, alike[0], policy);
            let weight = alike.len() as f64 / teams.len() as f64 / recording.elapsed_ns() as f64;
            moments.iter().for_each(|moment| divider.divide(moment, weight * moment.length_ns, &mut ledger));
        }
    }
    starvation::blame_neighbours(&recording.run.limits, &mut ledger, policy);
    runtimes::blame(recording, roles, &moments, &mut ledger, policy);
    ledger
}
