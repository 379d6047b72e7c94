//! Finds steps that are alike and could run side by side, such as the compilers of a build.

use std::collections::BTreeMap;

use stallscope_evidence::ThreadId;

use super::run::Run;
use crate::Cause;
use crate::order::grouped;
use crate::significance::Precision;

pub(super) struct Batches<'a> {
    run: Run<'a>,
    /// Each step of a batch has the number of that batch's steps, and the name for the CPUs that it leaves idle.
    steps: BTreeMap<ThreadId, (usize, Cause)>,
    /// This many threads run or queue in each moment.
    demands: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Step {
    process: usize,
    start_ns: u64,
    end_ns: u64,
}

impl Step {
    fn life_ns(&self) -> f64 {
        self.end_ns.saturating_sub(self.start_ns) as f64
    }
}

impl<'a> Batches<'a> {
    /// A batch is one program that is run again and again for much of the time.
    pub fn find(run: Run<'a>) -> Self {
        let Run { recording, policy, .. } = run;
        let large_ns = policy.large_share * recording.elapsed_ns() as f64;
        let programs = recording.ties.lifetimes.iter().enumerate().filter(|(_, it)| it.leader.is_none() && !it.is_fork);
        let programs =
            programs.filter_map(|(process, it)| Some(Step { process, start_ns: it.start_ns, end_ns: it.end_ns? }));
        let mut steps = BTreeMap::new();
        for all in grouped(programs.map(|step| (&recording.threads[step.process].name, step))).into_values() {
            let brief = Vec::from_iter(all.iter().filter(|step| step.life_ns() < large_ns));
            let lives_ns = || brief.iter().map(|step| step.life_ns());
            if lives_ns().sum::<f64>() > large_ns.max(lives_ns().fold(0.0, f64::max) / policy.large_share) {
                steps.extend(brief.iter().map(|step| (ThreadId::new(step.process), (brief.len(), Cause::Serial))));
            }
            steps.extend(straggler(run, &all).map(|step| (ThreadId::new(step.process), (all.len(), Cause::Imbalance))));
        }
        let demands = run.moments.iter().map(|it| it.parts.iter().map(|part| part.running + part.queued).sum());
        Self { run, steps, demands: demands.collect() }
    }

    /// Returns the part of a step's work that counts as idle CPUs, by the same measure as in a team, and its cause.
    pub fn vacancy(&self, process: ThreadId, moment: usize) -> Option<(f64, Cause)> {
        let (limits, &(steps, cause)) = (&self.run.recording.run.limits, self.steps.get(&process)?);
        let lanes = limits.quota.map_or(f64::MAX, |quota| quota.cpus).min(limits.cpus.into()).min(steps as f64);
        (lanes >= 2.0).then(|| (((lanes - self.demands[moment]) / (lanes - 1.0)).clamp(0.0, 1.0), cause))
    }
}

/// In a pool, one parent runs one command on several inputs side by side. Returns its step that outweighs all the others.
fn straggler(Run { recording, policy, .. }: Run, all: &[Step]) -> Option<Step> {
    let longest = *all.iter().max_by(|a, b| a.life_ns().total_cmp(&b.life_ns()))?;
    let lifetime = |step: &Step| &recording.ties.lifetimes[step.process];
    let is_alike = |step: &&Step| {
        let (own, other) = (&lifetime(step).command, &lifetime(&longest).command);
        let differing = own.iter().zip(other).filter(|(a, b)| a != b).count();
        lifetime(step).starter == lifetime(&longest).starter
            && (own.is_empty() || own.len() == other.len() && differing <= 1)
    };
    let pool = Vec::from_iter(all.iter().filter(is_alike));
    let overlapping = pool.iter().filter(|step| step.start_ns < longest.end_ns && longest.start_ns < step.end_ns);
    let outweighs = longest.life_ns() > policy.mostly * pool.iter().map(|step| step.life_ns()).sum::<f64>();
    (Precision::Least.is_met_by(pool.len()) && overlapping.count() > 1 && outweighs).then_some(longest)
}
