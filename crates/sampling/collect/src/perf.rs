//! Timer samples, mappings and context switches from perf events.

use std::collections::{BTreeMap, HashSet};
use std::io;

use stallscope_bpf::Settings;
use stallscope_evidence::{Obstacle, OffCpuRow, StackId};
use stallscope_machine::online_cpus;
use stallscope_perf_data::{Body, Raw, Record, kind};
use stallscope_perf_sys::{Event, Ring, Timer};
use stallscope_process::clock::Clock;
use stallscope_process::descriptors::check_spare;
use stallscope_process::tree;
use stallscope_profile::Recorder;

use crate::budget::Announced;
use crate::off_cpu::{Blocked, KernelSums};
use crate::precise::Precise;
use crate::scripts::{Reading, ScriptTimers};
use crate::tasks::{Switched, Tasks};
use crate::timed::{self, Timed};

/// Two timers that together take about 1,000 samples a second. They drift past each other, so the
/// gaps between samples cover every length down to microseconds. Short gaps reveal how fast a loop
/// moves through an array, where one fixed gap would only alias with its passes.
const PERIODS_NS: [u64; 2] = [1_913_000, 2_171_000];
const LARGEST_RING: usize = 2 << 20;
const SMALLEST_RING: usize = 32 << 10;
/// All rings together, which count towards our resident memory.
const RING_BUDGET: usize = 16 << 20;
const ATTACH_PASSES: usize = 5;
/// Samples are of no use without the program's binaries and its files in /proc.
const SPARE_DESCRIPTORS: usize = 24;

pub(crate) struct PerfSampler {
    rings: Vec<Ring>,
    ring_bytes: usize,
    timers: Vec<Event>,
    timers_enabled: bool,
    pub kernel_samples: bool,
    pub switches: bool,
    pub lost: u64,
    pub announced: Announced,
    /// By PID, when the kernel took the events off a process, as it does at the exec of a setuid or unreadable file.
    pub detached_ns: BTreeMap<u32, u64>,
    /// Processes that have begun an exec, and have mapped no code yet.
    in_exec: HashSet<u32>,
    pub precise: Option<Precise>,
    pub scripts: ScriptTimers,
    pub waits: Option<KernelSums<StackId>>,
    /// Records newer than the last drain's cutoff, which other CPUs may yet write earlier ones than.
    pending: Vec<Pending>,
}

enum Pending {
    Sample(Timed),
    Script(Reading),
    /// A whole record of a precise sample.
    Precise {
        time_ns: u64,
        bytes: Vec<u8>,
    },
    Blocked(Blocked),
    Other(Record),
}

impl Pending {
    /// None for what is of no use, such as a sample of 32-bit code.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let raw = Raw::first_of(bytes)?;
        if raw.kind != kind::SAMPLE {
            return Record::parse(raw, &timed::layout()).map(Self::Other);
        }
        Timed::parse(bytes).map(Self::Sample)
    }

    fn time_ns(&self) -> u64 {
        let (Self::Sample(Timed { time_ns, .. })
        | Self::Script(Reading { at: Timed { time_ns, .. }, .. })
        | Self::Precise { time_ns, .. }
        | Self::Blocked(Blocked { time_ns, .. })
        | Self::Other(Record { time_ns, .. })) = self;
        *time_ns
    }
}

impl PerfSampler {
    /// Opens the richest form that the kernel allows. `at_exec` is for a child that has yet to exec.
    pub fn open(root: u32, at_exec: bool) -> io::Result<Self> {
        let mut refusal = io::ErrorKind::Unsupported.into();
        let cpus = online_cpus("/".as_ref()).len();
        let mut ring_bytes = (RING_BUDGET / cpus.max(1)).clamp(512 << 10, LARGEST_RING).next_power_of_two();
        for (kernel_samples, switches) in [(true, true), (false, true), (true, false), (false, false)] {
            loop {
                let (rings, timers, pending, detached_ns, in_exec) = Default::default();
                let mut sampler = Self {
                    rings,
                    ring_bytes,
                    timers,
                    timers_enabled: true,
                    kernel_samples,
                    switches,
                    lost: 0,
                    announced: Announced::default(),
                    detached_ns,
                    in_exec,
                    precise: None,
                    scripts: ScriptTimers::default(),
                    waits: None,
                    pending,
                };
                match sampler.follow_tree(root, at_exec).and_then(|()| check_spare(SPARE_DESCRIPTORS)) {
                    Ok(()) => return Ok(sampler),
                    Err(error) if error.raw_os_error() == Some(libc::ENOMEM) && ring_bytes > SMALLEST_RING => {
                        ring_bytes /= 2
                    }
                    Err(error) => break refusal = error,
                }
            }
        }
        Err(refusal)
    }

    /// Threads that start meanwhile either inherit the events or are found by the next pass.
    fn follow_tree(&mut self, root: u32, at_exec: bool) -> io::Result<()> {
        let (cpus, mut followed) = (online_cpus("/".as_ref()), HashSet::new());
        let mut refusal = io::Error::from_raw_os_error(libc::ESRCH);
        for _ in 0..ATTACH_PASSES {
            let new: Vec<u32> =
                tree::threads_under(root).into_iter().map(|(_, tid)| tid).filter(|&tid| followed.insert(tid)).collect();
            for &tid in &new {
                match cpus.iter().enumerate().try_for_each(|(ring, &cpu)| self.follow(tid, cpu as usize, ring, at_exec))
                {
                    // It has ended, or belongs to a more privileged descendant.
                    Err(error) if matches!(error.raw_os_error(), Some(libc::ESRCH | libc::EACCES)) => refusal = error,
                    other => other?,
                }
            }
            if new.is_empty() {
                break;
            }
        }
        if self.rings.is_empty() { Err(refusal) } else { Ok(()) }
    }

    fn follow(&mut self, tid: u32, cpu: usize, ring: usize, start_at_exec: bool) -> io::Result<()> {
        let timer = Timer { kernel: self.kernel_samples, start_at_exec, ..timed::timer() };
        // This one takes no samples, and stays on while the timers rest.
        let tracker = Event::open(&Timer { processes: true, switches: self.switches, ..timer }, tid, cpu)?;
        if let Some(ring) = self.rings.get_mut(ring) {
            ring.adopt(tracker)?;
        } else {
            // Past the limit on locked memory, mmap says EPERM.
            self.rings
                .push(Ring::map(tracker, self.ring_bytes).map_err(|_| io::Error::from_raw_os_error(libc::ENOMEM))?);
        }
        for period_ns in PERIODS_NS {
            let event = Event::open(&Timer { period_ns, ..timer }, tid, cpu)?;
            event.write_to(self.rings[ring].owner())?;
            self.timers.push(event);
        }
        Ok(())
    }

    /// The error is words that follow "because".
    pub fn sum_waits(&mut self, root: u32, at_exec: bool) -> Result<(), Obstacle> {
        const ABOUT_A_SECOND: u32 = 30;
        let settings = Settings { watches_all: false, watches_children: true, period_bits: ABOUT_A_SECOND };
        let waits = self.waits.insert(KernelSums::start(settings)?);
        if at_exec {
            waits.watch_command(root)
        } else {
            waits.watch_running(|| tree::threads_under(root))
        };
        Ok(())
    }

    pub fn set_sampling(&mut self, enabled: bool) {
        self.scripts.set_sampling(enabled);
        if std::mem::replace(&mut self.timers_enabled, enabled) != enabled {
            for timer in &self.timers {
                // A timer that stays as it was costs time or samples, not correctness.
                let _ = timer.set_enabled(enabled);
            }
        }
    }

    pub fn is_open(&self) -> bool {
        !self.rings.is_empty()
    }

    /// Takes all timers and trackers off all threads. Their rings must have been drained.
    pub fn close(&mut self) {
        self.timers.clear();
        self.rings.clear();
        self.in_exec.clear();
        self.scripts.close();
    }

    /// It stays closed unless every thread can be followed, since /proc must then find what they start.
    pub fn reopen(&mut self, root: u32) -> io::Result<()> {
        self.timers_enabled = true;
        self.follow_tree(root, false).and_then(|()| check_spare(SPARE_DESCRIPTORS)).inspect_err(|_| self.close())
    }

    /// For the last drain. SPE keeps its packets until its thread leaves the CPU, or it is switched off.
    pub fn flush(&self) {
        self.precise.iter().for_each(|precise| _ = precise.open_events.set_enabled(false));
    }

    /// After a drain, so that the stacks are known.
    pub fn harvest_waits(&mut self, is_last: bool, recorder: &mut Recorder) {
        for (row, stack, _) in self.waits.iter_mut().flat_map(|waits| waits.harvest(is_last)) {
            recorder.off_cpu.add(OffCpuRow { stack, ..row });
        }
    }

    /// Applies, in order of time, everything that happened up to `cutoff_ns`.
    pub fn drain(&mut self, clock: Clock, cutoff_ns: u64, tasks: &mut Tasks, recorder: &mut Recorder) {
        for ring in &mut self.rings {
            ring.drain(|bytes| self.pending.extend(Pending::parse(bytes)));
        }
        if let Some(Precise { open_events, events, samples_all_loads }) = &mut self.precise {
            recorder.set_all_loads_are_sampled(*samples_all_loads);
            open_events.drain(|bytes| {
                let sample = Raw::first_of(bytes).and_then(|raw| events.sample(raw));
                self.pending
                    .extend(sample.map(|(_, it)| Pending::Precise { time_ns: it.time_ns, bytes: bytes.to_vec() }))
            });
        }
        self.pending.extend(self.waits.iter_mut().flat_map(KernelSums::new_stacks).map(Pending::Blocked));
        self.pending.extend(self.scripts.drain().into_iter().map(Pending::Script));
        self.pending.sort_by_key(Pending::time_ns);
        let ready = self.pending.partition_point(|record| clock.since_start(record.time_ns()) <= cutoff_ns);
        for record in self.pending.drain(..ready) {
            let time_ns = clock.since_start(record.time_ns());
            let Record { pid, tid, body, .. } = match record {
                Pending::Sample(sample) => {
                    let task = tasks.ensure(sample.pid, sample.tid, recorder);
                    task.is_sampled = true;
                    recorder.sample(sample.as_raw(time_ns, task.id));
                    continue;
                }
                Pending::Script(Reading { at, script, .. }) => {
                    // A reading may arrive after its thread's exit.
                    if let Some(task) = tasks.get(at.tid) {
                        recorder.script_reading(&at.as_raw(time_ns, task.id), script.as_ref());
                    }
                    continue;
                }
                Pending::Precise { bytes, .. } => {
                    let read =
                        self.precise.as_ref().zip(Raw::first_of(&bytes)).and_then(|(it, raw)| it.events.sample(raw));
                    if let Some((_, sample)) = read {
                        let thread = tasks.ensure(sample.pid, sample.tid, recorder).id;
                        recorder.hardware_sample(time_ns, thread, &sample);
                    }
                    continue;
                }
                Pending::Blocked(Blocked { key, thread, start, bytes, .. }) => {
                    let stack = recorder.held_stack(thread.pid, start, &bytes);
                    self.waits.iter_mut().for_each(|waits| waits.remember(key, stack));
                    continue;
                }
                Pending::Other(record) => record,
            };
            match body {
                Body::Map(entry) => {
                    self.announced.mappings += 1;
                    self.in_exec.remove(&pid);
                    recorder.map_code(pid, &entry)
                }
                Body::Name { name, exec } => {
                    if exec {
                        self.in_exec.insert(pid);
                        recorder.exec(pid);
                        tasks.revive(pid, tid, time_ns, recorder);
                    }
                    tasks.ensure(pid, tid, recorder).rename(&name, recorder);
                }
                Body::Fork { parent_pid, parent_tid, .. } => {
                    self.announced.starts += 1;
                    if pid != parent_pid {
                        recorder.fork(parent_pid, pid);
                    }
                    tasks.start(pid, tid, parent_tid, time_ns, recorder);
                }
                // It is the events that have ended. The process lives on in /proc.
                Body::Exit if self.in_exec.remove(&pid) => {
                    self.detached_ns.insert(pid, time_ns);
                    tasks.lose_records_of(tid, time_ns);
                }
                Body::Exit => tasks.exit(tid, time_ns, recorder),
                Body::SwitchIn => tasks.switch(tid, time_ns, Switched::Running, recorder),
                Body::SwitchOut { preempted: true } => tasks.switch(tid, time_ns, Switched::Queued, recorder),
                Body::SwitchOut { preempted: false } => tasks.switch(tid, time_ns, Switched::Off, recorder),
                Body::Lost(count) => {
                    self.lost += count;
                    self.in_exec.clear();
                    tasks.records_were_lost();
                }
                Body::LostSamples(_)
                | Body::Throttle
                | Body::Trace { .. }
                | Body::KernelSymbol { .. }
                | Body::DeferredChain { .. } => {}
            }
        }
    }
}
