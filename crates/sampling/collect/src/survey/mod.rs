//! Watches a whole machine or a cgroup. It only reads files, and neither traces nor signals any process.

mod census;
mod monitor;
mod scope;

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use census::Census;
pub use monitor::Monitor;
use scope::Scope;
use stallscope_evidence::{Pressure, Quota, Recording, Survey};
use stallscope_machine::{Cgroup, CpuTime, online_cpus};
use stallscope_process::Error;
use stallscope_process::signals::{Received, Signals};
use stallscope_profile::Debuginfod;

use crate::os::placement::cpus_of;
use crate::watch::watch_job;
use crate::{Options, SourceChoice, Target};

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// Looking takes at most one part in this many of one CPU.
const LOOK_COST_DIVISOR: u32 = 10;
const LONGEST_SAMPLING: Duration = Duration::from_secs(1);
/// A process that keeps less of a CPU busy gives too few samples.
const LEAST_SAMPLED_CPUS: f64 = 0.2;
/// The limits of this many of a cgroup's processes are read, since those below it may have their own.
const MOST_LIMITED: usize = 256;

/// Also returns timer samples of the process that used the most CPU, if perf events are allowed on it.
pub fn survey(
    cgroup: Option<&str>,
    duration: Duration,
    debuginfod: Debuginfod,
) -> Result<(Survey, Option<Recording>), Error> {
    procfs::process::Process::myself().map_err(|_| Error::NoProc)?;
    let (scope, signals) = (cgroup.map_or(Ok(Scope::Machine), Scope::of_cgroup)?, Rc::new(Signals::take_over()?));
    let members = scope.members();
    if let Some(name) = cgroup.filter(|_| members.as_ref().is_some_and(HashSet::is_empty)) {
        return Err(Error::EmptyCgroup(name.into()));
    }
    let some_members = Vec::from_iter(members.iter().flatten().copied().take(MOST_LIMITED));
    let mut cgroups = Vec::<Cgroup>::new();
    for found in some_members.iter().map(|pid| Cgroup::of("/".as_ref(), &pid.to_string())) {
        cgroups.extend(Some(found).filter(|found| !cgroups.contains(found)));
    }
    let allowed = BTreeSet::from_iter(some_members.iter().filter_map(|&pid| cpus_of(pid)).flatten()).len();
    let limits = || Vec::from_iter(cgroups.iter().map(|it| (it.quota(), it.memory_limit_hits())));

    let (mut census, started) = (Census::default(), Instant::now());
    let (limits_before, stalled_before, time_before) = (limits(), scope.stalled_us(), CpuTime::now());
    let (mut last_look, mut is_interrupted) = (started, false);
    loop {
        let now = Instant::now();
        census.look((now - std::mem::replace(&mut last_look, now)).as_secs_f64(), scope.members().as_ref());
        if is_interrupted || now - started >= duration {
            break;
        }
        let pause =
            (now.elapsed() * LOOK_COST_DIVISOR).max(SHORTEST_PAUSE).min(duration.saturating_sub(started.elapsed()));
        is_interrupted = signals.wait(pause) == Some(Received::End);
    }
    let pressure = stalled_before.zip(scope.stalled_us()).map(|(before, after)| {
        let [cpu, memory, io] = [0, 1, 2]
            .map(|it| (after[it].saturating_sub(before[it]) as f64 / 1e6 / started.elapsed().as_secs_f64()).min(1.0));
        Pressure { cpu, memory, io }
    });
    let limits = Vec::from_iter(limits_before.into_iter().zip(limits()));
    let quotas = limits.iter().filter_map(|((before, _), (after, _))| Some(after.as_ref()?.since(before.as_ref()?)));
    let survey = Survey {
        cgroup: cgroup.map(String::from),
        seconds: (last_look - started).as_micros() as f64 / 1e6,
        cpus: if allowed > 0 { allowed } else { online_cpus("/".as_ref()).len() } as u32,
        steal: time_before.and_then(CpuTime::steal_since),
        quota: quotas.max_by_key(|quota: &Quota| quota.throttled_periods),
        hit_memory_limit: limits.iter().any(|((_, before), (_, after))| after > before),
        pressure,
        processes: census.finish(),
    };

    let busiest =
        survey.processes.iter().filter(|it| it.is_inside).max_by(|a, b| a.cpu_seconds.total_cmp(&b.cpu_seconds));
    let busiest = busiest.filter(|it| !is_interrupted && it.cpu_seconds > LEAST_SAMPLED_CPUS * survey.seconds);
    let sampled = busiest.and_then(|process| sample(process.pid, duration.min(LONGEST_SAMPLING), debuginfod, signals));
    Ok((survey, sampled))
}

/// Returns timer samples of a running process, if perf events are allowed on it.
pub fn glimpse(pid: u32, duration: Duration) -> Option<Recording> {
    sample(pid, duration, Debuginfod::default(), Rc::new(Signals::take_over().ok()?))
}

fn sample(pid: u32, duration: Duration, debuginfod: Debuginfod, signals: Rc<Signals>) -> Option<Recording> {
    let (source, duration) = (Some(SourceChoice::Perf), Some(duration));
    let options = Options { source, duration, debuginfod, wants_waits: false, ..Options::of(Target::Process(pid)) };
    watch_job(&options, signals, None, &mut |_| {}).ok().map(|watched| watched.recording)
}
