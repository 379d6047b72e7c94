//! Keeps the rows of `top` current, within its share of a core.
//!
//! /proc gives every process's use of the CPU, and the causes that show there. The rest needs samples, so the busy processes
//! take turns at a brief glimpse, as often as the budget allows.

use std::collections::HashMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::time::ClockId;
use stallscope_collect::Monitor;
use stallscope_evidence::profile::Profile;
use stallscope_evidence::{Filter, Recording};
use stallscope_hotspots::{Hotspots, Key};
use stallscope_verdict::{Cause, Confidence, diagnose, diagnose_survey};
use stallscope_views::browse::processes::Process;

/// Of one core, for all that `top` does.
const BUDGET: f64 = 0.015;
/// What may be saved up, in seconds of CPU time. It is there at the start too, so that the first glimpses come at once.
const MOST_CREDIT: f64 = 0.1;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const GLIMPSE: Duration = Duration::from_millis(500);
/// A process that keeps less of a CPU busy gives too few samples.
const LEAST_CPUS: f64 = 0.1;
/// A single screen has glimpses of this many processes.
const MOST_AT_ONCE: usize = 3;

pub(super) struct Watcher {
    monitor: Monitor,
    /// By PID, for as long as the process stays busy with the same command.
    glimpses: HashMap<u32, Glimpse>,
}

struct Glimpse {
    taken: Instant,
    command: String,
    cause: Option<Cause>,
    function: Option<String>,
}

impl Watcher {
    pub fn new(monitor: Monitor) -> Self {
        Self { monitor, glimpses: HashMap::new() }
    }

    pub fn once(&mut self) -> Vec<Process> {
        sleep(GLIMPSE);
        let first = self.look();
        for _ in 0..MOST_AT_ONCE.min(first.iter().filter(|it| is_busy(it)).count()) {
            self.glimpse_next(&first);
        }
        if self.glimpses.is_empty() { first } else { self.look() }
    }

    /// Goes on until `show` returns false.
    pub fn repeat(&mut self, show: &mut dyn FnMut(&[Process]) -> bool) {
        let (mut credit, mut reckoned) = (MOST_CREDIT, (Instant::now(), cpu_seconds()));
        sleep(GLIMPSE / 2);
        loop {
            let (started, cpu_before) = (Instant::now(), cpu_seconds());
            let processes = self.look();
            // Looking at /proc may take half of the budget.
            let pause = Duration::from_secs_f64((cpu_seconds() - cpu_before) / (BUDGET / 2.0)).max(SHORTEST_PAUSE);
            if !show(&processes) {
                return;
            }
            let (then, used) = std::mem::replace(&mut reckoned, (Instant::now(), cpu_seconds()));
            credit = (credit + BUDGET * then.elapsed().as_secs_f64() - (reckoned.1 - used)).min(MOST_CREDIT);
            if credit > 0.0 {
                self.glimpse_next(&processes);
            }
            sleep(pause.saturating_sub(started.elapsed()));
        }
    }

    /// The busiest come first.
    fn look(&mut self) -> Vec<Process> {
        let survey = self.monitor.look();
        let sizes = HashMap::<_, _>::from_iter(survey.processes.iter().map(|it| (it.pid, it.resident_bytes)));
        let mut earlier = std::mem::take(&mut self.glimpses);
        let rows = diagnose_survey(&survey, None).processes.into_iter().map(|it| {
            let (pid, cpus) = (it.pid, it.cpu_seconds / it.seconds);
            let mut row = Process {
                pid,
                command: it.command,
                cpus,
                resident_bytes: sizes[&pid],
                cause: it.cause,
                function: None,
            };
            if let Some(glimpse) =
                earlier.remove(&pid).filter(|glimpse| is_busy(&row) && glimpse.command == row.command)
            {
                (row.cause, row.function) = (row.cause.or(glimpse.cause), glimpse.function.clone());
                self.glimpses.insert(pid, glimpse);
            }
            row
        });
        rows.collect()
    }

    /// Takes the busiest of those that have had none, or else the one that has waited longest.
    fn glimpse_next(&mut self, processes: &[Process]) {
        let busy = processes.iter().filter(|it| is_busy(it));
        let Some(next) = busy.min_by_key(|it| self.glimpses.get(&it.pid).map(|glimpse| glimpse.taken)) else { return };
        let recording = stallscope_collect::glimpse(next.pid, GLIMPSE);
        let (cause, function) =
            recording.map(|it| (cause_of(&it, next.pid), hottest(&it, next.pid))).unwrap_or_default();
        self.glimpses
            .insert(next.pid, Glimpse { taken: Instant::now(), command: next.command.clone(), cause, function });
    }
}

fn is_busy(process: &Process) -> bool {
    process.cpus >= LEAST_CPUS
}

/// A watch covers a process's descendants too, which have rows of their own.
fn cause_of(recording: &Recording, pid: u32) -> Option<Cause> {
    let diagnosis = diagnose(recording);
    let cause = match diagnosis.processes.len() {
        0 | 1 => (diagnosis.verdict.confidence != Confidence::Low).then_some(diagnosis.verdict.cause),
        _ => diagnosis.processes.iter().find(|it| it.pid == pid)?.cause,
    };
    cause.filter(|&cause| cause != Cause::Inconclusive)
}

fn hottest(recording: &Recording, pid: u32) -> Option<String> {
    let profile = Profile::of(recording, &Filter { pids: vec![pid], ..Filter::default() });
    Hotspots::of(&profile, false).table(&[Key::Function]).into_iter().next()?.label
}

fn cpu_seconds() -> f64 {
    ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map_or(0.0, |time| Duration::from(time).as_secs_f64())
}
