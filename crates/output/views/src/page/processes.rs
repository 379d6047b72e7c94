//! A timeline of a job's processes, with the critical path marked.

use stallscope_verdict::Cause;

use crate::grid::Grid;
use crate::units::precise_seconds;
use crate::wording::places;
use crate::{Report, steps};

const MOST_LANES: usize = 60;
const MOST_ROWS: usize = 25;

pub(super) struct Processes {
    pub lanes: Vec<Lane>,
    pub left_out: usize,
    pub end: String,
    pub gain: Option<String>,
    pub steps: Option<Grid>,
}

pub(super) struct Lane {
    pub name: String,
    pub details: String,
    pub life: Bar,
    pub on_path: Vec<(Bar, Cause)>,
}

/// Both are in percent of the run.
pub(super) struct Bar {
    pub left: f64,
    pub width: f64,
}

impl Processes {
    /// The lanes are those with the most time on the path, and then on a CPU.
    pub fn of(report: &Report) -> Option<Self> {
        let elapsed = report.run.seconds.filter(|_| report.processes.len() > 1 && report.run.threads.is_some())?;
        let (on_path, all) = (steps::seconds_on_path(report), &report.processes);
        let mut shown = Vec::from_iter(0..all.len());
        shown.sort_by(|&a, &b| {
            on_path[b].total_cmp(&on_path[a]).then(all[b].cpu_seconds.total_cmp(&all[a].cpu_seconds))
        });
        shown.truncate(MOST_LANES);
        shown.sort_unstable();
        let bar = |from: f64, seconds: f64| Bar { left: 100.0 * from / elapsed, width: 100.0 * seconds / elapsed };
        let lanes = shown.iter().map(|&index| {
            let (process, own) = (&all[index], report.path.iter().filter(|step| step.process == index));
            let [life, cpu] = [process.seconds, process.cpu_seconds].map(precise_seconds);
            let cause = process.cause.map(|cause| format!(", mostly {}", steps::name(cause))).unwrap_or_default();
            Lane {
                name: places::command(&process.command),
                details: format!("PID {}, {life}, {cpu} on a CPU{cause}: {}", process.pid, process.command),
                life: bar(process.from_seconds, process.seconds),
                on_path: own
                    .map(|step| (bar(step.from_seconds, step.to_seconds - step.from_seconds), step.cause))
                    .collect(),
            }
        });
        Some(Self {
            lanes: lanes.collect(),
            left_out: all.len() - shown.len(),
            end: precise_seconds(elapsed),
            gain: report.parallelism.as_ref().map(steps::gain),
            steps: steps::grid(report, MOST_ROWS),
        })
    }
}
