//! Threads that are each bound to a CPU, and are timed together.

use std::io;
use std::sync::{Barrier, Mutex};
use std::time::{Duration, Instant};

use memmap2::{Advice, MmapMut};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;

/// Long beside the time that waking all threads takes.
const TRIAL: Duration = Duration::from_millis(12);

pub(crate) struct Member<'a> {
    pub index: usize,
    barrier: &'a Barrier,
    /// Of the trial: its first start, its last end and the work of all.
    tally: &'a Mutex<Option<(Instant, Instant, f64)>>,
}

/// Every member must call `best_rate` equally often, so none may fail once one has.
pub(crate) fn on_cpus<T: Send>(cpus: &[u32], work: impl Fn(&Member) -> io::Result<T> + Sync) -> io::Result<Vec<T>> {
    let (barrier, tally, all_started) = (Barrier::new(cpus.len()), Mutex::default(), Mutex::new(false));
    std::thread::scope(|scope| {
        let mut gate = all_started.lock().expect("no member has run yet");
        let start = |(index, &cpu): (usize, &u32)| {
            let (member, work, all_started) = (Member { index, barrier: &barrier, tally: &tally }, &work, &all_started);
            std::thread::Builder::new().spawn_scoped(scope, move || {
                let mut only = CpuSet::new();
                // A sandbox may refuse, and the scheduler then spreads the threads.
                let _ = only.set(cpu as usize).and_then(|()| sched_setaffinity(Pid::from_raw(0), &only));
                let may_go = all_started.lock().is_ok_and(|started| *started);
                if may_go { work(&member) } else { Err(io::ErrorKind::Interrupted.into()) }
            })
        };
        let threads = cpus.iter().enumerate().map(start).collect::<io::Result<Vec<_>>>();
        *gate = threads.is_ok();
        drop(gate);
        threads?.into_iter().map(|thread| thread.join().expect("the loops do not panic")).collect()
    })
}

impl Member<'_> {
    /// The work of all members in a second, in the best of some trials. `pass` returns the work that it did.
    pub fn best_rate(&self, trials: usize, mut pass: impl FnMut() -> f64) -> f64 {
        let tally = || self.tally.lock().expect("the loops do not panic");
        let trial = |_| {
            if self.barrier.wait().is_leader() {
                *tally() = None;
            }
            self.barrier.wait();
            let (start, mut work) = (Instant::now(), pass());
            while start.elapsed() < TRIAL {
                work += pass();
            }
            let end = Instant::now();
            let mut all = tally();
            *all = Some(all.map_or((start, end, work), |all| (all.0.min(start), all.1.max(end), all.2 + work)));
            drop(all);
            self.barrier.wait();
            tally().map_or(0.0, |(start, end, work)| work / (end - start).as_secs_f64())
        };
        (0..trials).map(trial).fold(0.0, f64::max)
    }
}

/// No page is there until it is touched, so each lands on the node of the thread that uses it.
pub(crate) fn untouched(bytes: u64) -> io::Result<MmapMut> {
    let memory = MmapMut::map_anon(bytes as usize)?;
    // Without huge pages, the figures include more walks of the page tables.
    let _ = memory.advise(Advice::HugePage);
    Ok(memory)
}
