//! Finds steps that are alike and could run side by side, such as the compilers of a build.

use std::collections::BTreeMap;

use stallscope_evidence::ThreadId;

use super::run::Run;
use crate::sorting::grouped;

pub(super) struct Batches<'a> {
    run: Run<'a>,
    /// Each step of a batch has the number of that batch's steps.
    sizes: BTreeMap<ThreadId, usize>,
    /// This many threads run or queue in each moment.
    demands: Vec<f64>,
}

impl<'a> Batches<'a> {
    /// A batch is one program that is run again and again for much of the time, and never for long.
    pub fn find(run: Run<'a>) -> Self {
        let (recording, large_ns) = (run.recording, run.policy.large_share * run.recording.elapsed_ns() as f64);
        let steps = recording.ties.lifetimes.iter().enumerate().filter(|(_, it)| it.leader.is_none() && !it.is_fork);
        let steps = steps.filter_map(|(index, it)| Some((index, it.end_ns?.saturating_sub(it.start_ns) as f64)));
        let by_program =
            grouped(steps.filter(|(_, ns)| *ns < large_ns).map(|step| (&recording.threads[step.0].name, step)));
        let batches = by_program.values().filter(|steps| {
            let lives_ns = || steps.iter().map(|(_, life_ns)| *life_ns);
            lives_ns().sum::<f64>() > large_ns
                && lives_ns().fold(0.0, f64::max) < run.policy.large_share * lives_ns().sum::<f64>()
        });
        Self {
            run,
            sizes: batches
                .flat_map(|steps| steps.iter().map(|(index, _)| (ThreadId::new(*index), steps.len())))
                .collect(),
            demands: run
                .moments
                .iter()
                .map(|it| it.parts.iter().map(|part| part.running + part.queued).sum())
                .collect(),
        }
    }

    /// Returns the part of a step's work that is serial, by the same measure as in a team.
    pub fn serial_part(&self, process: ThreadId, moment: usize) -> f64 {
        let limits = &self.run.recording.run.limits;
        let cpus = limits.quota.map_or(f64::MAX, |quota| quota.cpus).min(limits.cpus.into());
        let lanes = self.sizes.get(&process).map_or(1.0, |&steps| cpus.min(steps as f64));
        if lanes < 2.0 { 0.0 } else { ((lanes - self.demands[moment]) / (lanes - 1.0)).clamp(0.0, 1.0) }
    }
}
