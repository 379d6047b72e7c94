//! Runs commands again and again, with no input and their output hidden.

mod leftovers;

use std::rc::Rc;
use std::time::{Duration, Instant};

use leftovers::Bystanders;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use stallscope_evidence::{Ending, Recording, Usage};
use stallscope_process::child::{self, Child};
use stallscope_process::clock::{Clock, GRACE, MILLISECOND};
use stallscope_process::descriptors::DescriptorLimit;
use stallscope_process::hidden_output::{Marks, Output};
use stallscope_process::signals::{Received, Signals, were_asked_to_end};
use stallscope_process::{Error, Job};
use stallscope_readings::Reason;
use stallscope_stat::Counting;
use stallscope_stat::reach::Reach;

use crate::watch::{Watched, watch_job};
use crate::{Options, Progress, SourceChoice, Target};

pub use leftovers::Leftovers;

/// A run, and what was measured of it.
pub struct Ran<T> {
    /// `StillRunning` if we ended it when its time was up.
    pub ending: Ending,
    pub last_words: String,
    pub marks: Option<Marks>,
    pub leftovers: Option<Leftovers>,
    pub measured: T,
}

pub struct Timing {
    pub elapsed_ns: u64,
    pub usage: Usage,
    /// Of the largest process.
    pub peak_resident_bytes: u64,
    /// As `Counting` has them.
    pub counts: Vec<Result<f64, String>>,
}

/// While it lives, a request to end is only noted, so that what was measured can be reported.
pub struct Runner(Rc<Signals>);

impl Runner {
    pub fn new() -> Result<Self, Error> {
        // Orphans become ours, so that none outlives its run unseen.
        let _ = nix::sys::prctl::set_child_subreaper(true);
        Ok(Self(Rc::new(Signals::take_over()?)))
    }

    pub fn is_interrupted(&self) -> bool {
        while self.0.wait(Duration::ZERO).is_some() {}
        were_asked_to_end()
    }

    pub fn watch(
        &self,
        job: &Job,
        source: Option<SourceChoice>,
        duration: Option<Duration>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Ran<Recording>, Error> {
        let options = Options {
            target: Target::Command(job.command.clone()),
            source,
            delay: Duration::ZERO,
            wants_waits: false,
            duration,
            debuginfod: Default::default(),
        };
        let bystanders = Bystanders::now();
        let Watched { recording, child } = watch_job(&options, Rc::clone(&self.0), Some(job), progress)?;
        let mut child = child.expect("a command was started");
        // What ends at once was a last breath, such as a filter's, and the recording lacks nothing.
        let leftovers = child.ending.and_then(|_| bystanders.wait_for_others(&mut child, Clock::start()));
        let last_breath_ns = (recording.elapsed_ns() / 50).max(20 * MILLISECOND);
        let leftovers =
            leftovers.filter(|it| !matches!(it, Leftovers::Ended { end_ns, .. } if *end_ns < last_breath_ns));
        Ok(Ran { leftovers, ..conclude(child, &bystanders, recording.elapsed_ns(), recording) })
    }

    /// Nothing of ours runs meanwhile. What the command leaves in the background is timed with it.
    pub fn time(&self, job: &Job, counting: Option<&Counting>) -> Result<Ran<Timing>, Error> {
        self.time_for(job, counting, None)
    }

    /// As `time`, but it ends the command after `duration`.
    pub fn time_for(
        &self,
        job: &Job,
        counting: Option<&Counting>,
        duration: Option<Duration>,
    ) -> Result<Ran<Timing>, Error> {
        let (bystanders, earlier) = (Bystanders::now(), child::usage_of_children());
        let (mut child, gate) = Child::fork_with(&job.command, Rc::clone(&self.0), Some(job), None)?;
        let descriptors = DescriptorLimit::raise();
        let too_many =
            || Error::Impossible("there are too few file descriptors for so many events; raise ulimit -n".into());
        let meter = counting
            .map(|counting| counting.start(child.pid, true, descriptors.limit).ok_or_else(too_many))
            .transpose()?;
        let reach = counting.and_then(|_| Reach::watch(child.pid));
        let clock = Clock::start();
        gate.open()?;
        let mut totals = None;
        let left = || duration.map_or(Duration::MAX, |it| it.saturating_sub(Duration::from_nanos(clock.now())));
        while totals.is_none() && !were_asked_to_end() && !left().is_zero() {
            if child.listen(left(), clock) == Some(Received::Child) {
                totals = reap_with_usage(&mut child);
            }
        }
        let (mut elapsed_ns, (mut usage, mut peak_resident_bytes)) = (clock.now(), totals.unwrap_or_default());
        if child.ending.is_none() {
            peak_resident_bytes = largest_peak_under(child.pid);
        }
        let waits = child.ending.is_some() && !job.may_start_servers;
        let leftovers = waits.then(|| bystanders.wait_for_others(&mut child, clock)).flatten();
        if let Some(Leftovers::Ended { end_ns, .. }) = leftovers {
            let (all, largest) = earlier.and_then(child::usage_since).unwrap_or((usage, 0));
            (elapsed_ns, usage, peak_resident_bytes) = (end_ns, all, peak_resident_bytes.max(largest));
        }
        let counts = counting.zip(meter).map(|(counting, meter)| counting.values(meter, elapsed_ns)).transpose()?;
        let mut counts = counts.unwrap_or_default();
        if reach.is_some_and(|reach| reach.is_lost(&child)) {
            counts.iter_mut().filter(|count| count.is_ok()).for_each(|count| *count = Err(Reason::Detached.cause()));
        }
        let timing = Timing { elapsed_ns, usage, peak_resident_bytes, counts };
        Ok(Ran { leftovers, ..conclude(child, &bystanders, elapsed_ns, timing) })
    }
}

fn conclude<T>(mut child: Child, bystanders: &Bystanders, end_ns: u64, measured: T) -> Ran<T> {
    let (ending, mut output) =
        (child.ending.unwrap_or(Ending::StillRunning), child.output.take().expect("a job has it"));
    if child.ending.is_some() {
        output.drain(end_ns);
        child.reap();
    }
    let ran = Ran { ending, last_words: output.last_words(), marks: output.marks, leftovers: None, measured };
    if child.ending.is_none() {
        end_all(&mut child, bystanders, &mut output);
    }
    ran
}

/// A command that still runs has no totals yet.
fn largest_peak_under(pid: u32) -> u64 {
    let processes = stallscope_process::tree::threads_under(pid).into_iter().filter(|(pid, tid)| pid == tid);
    let kilobytes =
        processes.filter_map(|(pid, _)| procfs::process::Process::new(pid as i32).ok()?.status().ok()?.vmhwm);
    kilobytes.max().unwrap_or(0) << 10
}

fn reap_with_usage(child: &mut Child) -> Option<(Usage, u64)> {
    let mut status = 0;
    // SAFETY: all zeros are a valid `rusage`, and both places are valid for the results.
    let (pid, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(child.pid as i32, &mut status, libc::WNOHANG, &mut usage), usage)
    };
    (pid > 0).then(|| child.notice(pid as u32, status)).map(|()| child::totals_of(&usage))
}

/// What runs on would compete with the next run.
fn end_all(child: &mut Child, bystanders: &Bystanders, output: &mut Output) {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let mut known = bystanders.others();
        known.iter().for_each(|&pid| _ = kill(Pid::from_raw(pid as i32), signal));
        let started = Instant::now();
        while !known.is_empty() && started.elapsed() < 3 * GRACE {
            std::thread::sleep(Duration::from_millis(2));
            output.drain(0);
            child.reap();
            known.retain(|&pid| crate::subject::find_process(pid).is_some());
        }
    }
    child.reap();
}
