//! The threads that are followed, their rounds of samples, and how they are let go.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use stallscope_evidence::{Context, Release};
use stallscope_perf_sys::own::monotonic_ns;
use stallscope_process::numbered_entries;

use super::allowance::SharedAllowance;
use super::conditions::Conditions;
use super::message::{Message, Snapshot};
use super::programs::Programs;
use super::registers::{Registers, read_memory};
use super::request::Tid;
use super::schedule::LONGEST_HOLD_NS;
use super::schedule::Schedule;
use super::status::{self, Status, bit};
use super::thread::{Held, InCall, Leaving, Phase, Thread};
use crate::scripts::{Budget, Interpreters};

const STACK_BYTES: usize = 8192;
const MOST_THREADS_AT_ONCE: usize = 8;
/// A thread needs time to get somewhere after a sample.
const SHORTEST_GAP_NS: u64 = 100_000;
/// Samples are dropped while this many bytes wait for a reader that is busy or stopped.
const MOST_UNSENT_BYTES: usize = 16 << 20;

pub(super) struct Tracer {
    pub(super) threads: BTreeMap<Tid, Thread>,
    pub(super) processes: HashMap<u32, Process>,
    pub programs: Programs,
    pub conditions: Conditions,
    pub shared: SharedAllowance,
    pub schedule: Schedule,
    /// Whether the user has accepted that calls may be broken.
    pub takes_risks: bool,
    pub unsent: VecDeque<u8>,
    pub(super) held: Vec<Held>,
    /// Children of `vfork` that have yet to exec.
    pub borrowers: HashSet<Tid>,
    pub is_ending: bool,
    pub(super) has_tried_kernel: bool,
    last_sampled: Tid,
    /// Samples of the thread that is stopped now. They are encoded once it runs again.
    taken: Vec<(Snapshot, Option<Message>)>,
    pub interpreters: Interpreters,
    reading_budget: Budget,
}

/// What brought a thread to the stop at which it is sampled.
#[derive(Clone, Copy)]
pub(super) enum Occasion {
    Timer,
    Interrupt,
    /// The end of a call in which a round found it.
    Call,
}

#[derive(Default)]
pub(super) struct Process {
    /// Timers outlive their threads, and count against the user's limit on pending signals.
    stale_timers: Vec<i32>,
    /// Whether a thread other than the first has made a fragile call.
    has_fragile_worker: bool,
    is_sent_ignored_signals: bool,
    /// Its threads that have started a process, which may still run.
    parents: HashSet<Tid>,
}

impl Tracer {
    pub fn new(schedule: Schedule, takes_risks: bool) -> Self {
        Self {
            threads: BTreeMap::new(),
            processes: HashMap::new(),
            programs: Programs::default(),
            conditions: Conditions::find(),
            shared: SharedAllowance::default(),
            schedule,
            takes_risks,
            unsent: VecDeque::new(),
            held: Vec::new(),
            borrowers: HashSet::new(),
            is_ending: false,
            has_tried_kernel: false,
            last_sampled: Tid(0),
            taken: Vec::new(),
            interpreters: Interpreters::default(),
            reading_budget: Budget::default(),
        }
    }

    pub fn follows(&self, tid: Tid) -> bool {
        self.threads.contains_key(&tid)
    }

    /// The interrupt may find the thread in a system call. Those that it starts from now on need none.
    pub fn adopt(&mut self, pid: u32, tid: Tid) -> nix::Result<()> {
        tid.seize()?;
        tid.interrupt();
        self.threads.insert(tid, Thread { phase: Phase::Timed, ..Thread::new(pid) });
        Ok(())
    }

    /// The kernel adds to a thread's running time only at a clock tick or a switch, so it is still that of the stop.
    pub(super) fn send_samples(&mut self, tid: Tid) {
        if !self.taken.is_empty() {
            self.schedule.resumed(monotonic_ns());
            let running_ns = status::running_ns(tid);
            for (snapshot, script) in std::mem::take(&mut self.taken) {
                script.iter().for_each(|script| self.send(script));
                self.send(&Message::Sample(Snapshot { running_ns, ..snapshot }));
            }
        }
    }

    /// The kernel attached this one at its birth.
    pub(super) fn welcome(&mut self, tid: Tid) -> Thread {
        let status = Status::of(tid).filter(|status| status.filters == self.conditions.filters);
        let leaving = (self.is_ending || status.is_none()).then_some(Leaving::AtTheEnd);
        Thread { leaving, ..Thread::new(status.map_or(tid.0, |status| status.pid)) }
    }

    pub(super) fn forget(&mut self, tid: Tid, thread: &Thread) {
        self.borrowers.remove(&tid);
        self.processes.get_mut(&thread.pid).map(|process| process.parents.remove(&tid));
        if tid.0 == thread.pid {
            self.processes.remove(&thread.pid);
            self.interpreters.forget(thread.pid);
        } else if let Some(timer) = thread.timer.filter(|timer| !timer.is_running || thread.leaving.is_none()) {
            self.processes.entry(thread.pid).or_default().stale_timers.push(timer.id);
        }
    }

    pub fn take_stale_timer(&mut self, pid: u32) -> Option<i32> {
        self.processes.get_mut(&pid)?.stale_timers.pop()
    }

    pub fn note_fragile_worker(&mut self, pid: u32) {
        self.processes.entry(pid).or_default().has_fragile_worker = true;
    }

    pub fn has_fragile_worker(&self, pid: u32) -> bool {
        self.processes.get(&pid).is_some_and(|process| process.has_fragile_worker)
    }

    pub fn note_ignored_signal(&mut self, pid: u32) {
        self.processes.entry(pid).or_default().is_sent_ignored_signals = true;
    }

    pub fn is_sent_ignored_signals(&self, pid: u32) -> bool {
        self.processes.get(&pid).is_some_and(|process| process.is_sent_ignored_signals)
    }

    pub fn note_parent(&mut self, pid: u32, tid: Tid) {
        self.processes.entry(pid).or_default().parents.insert(tid);
    }

    /// Only children of threads that are followed count, since the others' signals are dropped as usual. The signal for
    /// another thread can lie pending after its child is gone.
    pub fn may_get_sigchld(&mut self, pid: u32, tid: Tid) -> bool {
        let Some(Process { parents, .. }) = self.processes.get_mut(&pid) else { return false };
        parents.retain(|&parent| parent != tid || status::has_children(tid));
        !parents.is_empty()
    }

    /// Whether another thread of the process is out of our sight, or may be starting its timer.
    pub fn has_unseen_sibling(&self, pid: u32, tid: Tid) -> bool {
        let is_unseen = |it: &Thread| it.leaving.is_some() || matches!(it.phase, Phase::Timed | Phase::Detour(_));
        let mut others = numbered_entries(&format!("/proc/{pid}/task")).map(Tid).filter(|&other| other != tid);
        others.any(|other| self.threads.get(&other).is_none_or(is_unseen))
    }

    /// For a process that loses a thread. Its signals are addressed to its first thread or to a child's parent, and
    /// while those are traced the ignored ones are kept, and may wake the thread that nobody shields.
    pub fn release_addressees(&mut self, pid: u32, reason: Release) {
        let addressees = self.addressees(pid);
        self.release(Some(reason), |tid, _| addressees.contains(&tid));
        // A first thread may wait for the others all its life. For any other reason, such as a new seccomp filter, even
        // starting that wait again could harm it.
        if reason != Release::FragileCalls {
            return;
        }
        for tid in addressees {
            if let Some(Thread { phase: Phase::Call(InCall { only_waits: true, .. }), is_interrupted, .. }) =
                self.threads.get_mut(&tid)
                && !std::mem::replace(is_interrupted, true)
            {
                tid.interrupt();
            }
        }
    }

    fn addressees(&self, pid: u32) -> Vec<Tid> {
        let parents = self.processes.get(&pid).into_iter().flat_map(|process| &process.parents);
        parents.copied().chain([Tid(pid)]).collect()
    }

    /// Whether a thread that is to go should first wait for an addressee of its process, which is about to go too.
    pub fn goes_after_addressees(&self, pid: u32, tid: Tid) -> bool {
        let addressees = self.addressees(pid);
        let stops_soon = |tid: Tid, thread: &Thread| match thread.phase {
            Phase::Call(_) => thread.is_interrupted || !status::is_asleep(tid),
            Phase::Code | Phase::Detour(_) => true,
            Phase::Timed | Phase::Suspended => false,
        };
        let is_going = |tid: &Tid| self.threads.get(tid).is_some_and(|it| it.leaving.is_some() && stops_soon(*tid, it));
        !addressees.contains(&tid) && addressees.iter().any(is_going)
    }

    /// A wide program is sampled a few threads at a time, the same ones throughout a burst.
    pub fn start_round(&mut self, now_ns: u64) {
        self.schedule.begin_round(now_ns);
        let (mut earlier, mut later): (Vec<_>, Vec<_>) =
            self.threads.iter_mut().partition(|(tid, _)| **tid <= self.last_sampled);
        later.append(&mut earlier);
        let mut room = MOST_THREADS_AT_ONCE;
        for (&tid, thread) in later.into_iter().filter(|(_, thread)| thread.leaving.is_none()) {
            match &mut thread.phase {
                _ if room == 0 => break,
                Phase::Code if !thread.is_interrupted && now_ns >= thread.last_sample_ns + SHORTEST_GAP_NS => {
                    tid.interrupt();
                    thread.is_interrupted = true;
                }
                Phase::Call(call) if !call.is_asleep => {
                    // One that we have yet to resume counts, for a brief call is over before a look could find it.
                    call.is_asleep = status::is_asleep(tid);
                    call.samples_due += u32::from(!call.is_asleep);
                }
                _ => continue,
            }
            room -= 1;
            if self.schedule.ends_burst() {
                self.last_sampled = tid;
            }
        }
    }

    pub fn sample(&mut self, tid: Tid, pid: u32, times: u32, occasion: Occasion, time_ns: u64) {
        /// More copies of one long call would say nothing new.
        const MOST_COPIES: u32 = 16;
        let is_wanted = self.schedule.has_begun(time_ns) && self.unsent.len() < MOST_UNSENT_BYTES;
        let Some(registers) = is_wanted.then(|| Registers::read(tid)).flatten() else { return };
        let snapshot = Snapshot {
            time_ns,
            running_ns: None,
            pid,
            tid: tid.0,
            context: match occasion {
                Occasion::Timer => Context::User,
                Occasion::Interrupt => registers.context(tid),
                Occasion::Call => Context::Kernel,
            },
            ip: registers.ip(),
            registers: registers.general(),
            stack: read_memory(tid, registers.stack_pointer(), STACK_BYTES),
        };
        let is_readable = self.interpreters.attach(pid, tid.0);
        let script =
            is_readable.then(|| self.reading_budget.spend(LONGEST_HOLD_NS, || self.interpreters.stack(pid, tid.0)));
        let script = script.flatten().map(Message::Script);
        self.taken.extend(std::iter::repeat_n((snapshot, script), times.min(MOST_COPIES) as usize));
    }

    pub fn send(&mut self, message: &Message) {
        self.unsent.extend(message.encode());
    }

    pub fn report_release(&mut self, tid: Tid, reason: Release) {
        self.send(&Message::Released { time_ns: monotonic_ns(), tid: tid.0, reason });
    }

    /// Has the chosen threads go at their next safe stop. One that runs its own code is brought to it at once.
    pub fn release(&mut self, reason: Option<Release>, is_chosen: impl Fn(Tid, &Thread) -> bool) {
        let mut released = Vec::new();
        for (&tid, thread) in self.threads.iter_mut().filter(|(tid, it)| it.leaving.is_none() && is_chosen(**tid, it)) {
            thread.leaving = Some(reason.map_or(Leaving::AtTheEnd, Leaving::Because));
            if matches!(thread.phase, Phase::Code) && !std::mem::replace(&mut thread.is_interrupted, true) {
                tid.interrupt();
            }
            released.extend(reason.map(|reason| (tid, reason)));
        }
        released.into_iter().for_each(|(tid, reason)| self.report_release(tid, reason));
    }

    pub fn end(&mut self, reason: Option<Release>) {
        self.is_ending = true;
        self.release(reason, |_, _| true);
    }

    /// Our exit detaches every thread without waking it. That is safe once none has anything of ours on it, and none
    /// can be at the entry of a call.
    pub fn may_exit(&self) -> bool {
        self.is_ending
            && self.threads.iter().all(|(&tid, thread)| {
                let is_clear =
                    matches!(thread.phase, Phase::Call(InCall { shield: None, .. }) | Phase::Timed | Phase::Suspended);
                is_clear && !matches!(thread.leaving, Some(Leaving::ByExec(_))) && !thread.would_catch_timer(tid)
            })
    }

    /// Looks after threads that may not stop again by themselves. Returns how many it looked at.
    pub fn patrol(&mut self) -> usize {
        let (mut looks, mut deaf) = (0, Vec::new());
        for (&tid, thread) in &mut self.threads {
            let mut look = || Status::of(tid).inspect(|_| looks += 1).unwrap_or_default();
            match (&thread.phase, &mut thread.timer) {
                // Another thread has since installed a handler, so the signal is meant to break the call.
                (Phase::Call(InCall { shield: Some(shield), .. }), _) => {
                    let status = look();
                    if status.pending & shield.added & !status.ignored != 0 {
                        tid.interrupt();
                    }
                }
                (Phase::Timed, Some(timer)) if thread.leaving.is_none() => {
                    let status = look();
                    let is_held_up = status.pending & status.blocked & bit(timer.signal) != 0;
                    timer.times_held_up = if is_held_up { timer.times_held_up + 1 } else { 0 };
                    deaf.extend((timer.times_held_up > 2).then_some((thread.pid, tid)));
                }
                _ => {}
            }
        }
        self.release(Some(Release::BlocksTimer), |tid, thread| deaf.contains(&(thread.pid, tid)));
        deaf.into_iter().for_each(|(pid, _)| self.release_addressees(pid, Release::BlocksTimer));
        looks
    }
}
