//! The timers at whose samples a script's frames are read. Only interpreters get them, so other programs pay nothing.

use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use stallscope_evidence::{Gap, Unread};
use stallscope_machine::online_cpus;
use stallscope_perf_sys::{Event, Ring, Timer};
use stallscope_process::descriptors::check_spare;
use stallscope_process::numbered_entries;
use stallscope_runtimes::CPYTHON;

use super::reader::{Reader, Reading};
use crate::timed;

/// In a virtual machine each tick costs the program 40 to 150 microseconds, most of it for the interrupts and switches. The
/// period is no round number, so that it keeps step with nothing.
const PERIOD_NS: u64 = 10_730_000;
const RING_BYTES: usize = 32 << 10;
const MOST_WAITING: usize = 4096;
const SPARE_DESCRIPTORS: usize = 32;

type Image = (u32, Option<u64>);

#[derive(Default)]
pub(crate) struct ScriptTimers {
    /// They start with the first interpreter.
    readers: Option<Readers>,
    /// Each process has a timer for every thread and CPU, which its later threads and forks inherit. It goes by its PID and
    /// the start of its stack, which an exec moves.
    watched: Vec<(Image, Vec<Event>)>,
    is_resting: bool,
    has_failed: bool,
    pub has_cut_stacks: bool,
    /// These count the readings.
    taken: u64,
    late: u64,
}

struct Readers {
    /// Each CPU has the owner of its ring, and a line to its reader.
    cpus: Vec<(usize, Event, Sender<u32>)>,
    readings: Receiver<Reading>,
    life: Option<PipeWriter>,
    threads: Vec<JoinHandle<()>>,
}

impl ScriptTimers {
    /// It is for a process that has mapped an interpreter. A fork that maps one has the timers already.
    pub fn watch(&mut self, pid: u32) {
        self.watched.retain(|(_, timers)| !timers.iter().all(has_ended));
        let image =
            (pid, procfs::process::Process::new(pid as i32).and_then(|it| it.stat()).ok().map(|it| it.startstack));
        if self.watched.iter().any(|(own, timers)| *own == image && !timers.first().is_some_and(has_ended)) {
            return;
        }
        match self.open(pid) {
            Ok(timers) => self.watched.push((image, timers)),
            Err(_) => self.has_failed = true,
        }
    }

    /// The readers' own events go too, since any open event keeps the kernel at work in every switch.
    pub fn close(&mut self) {
        self.watched.clear();
        self.readers = None;
    }

    fn open(&mut self, pid: u32) -> io::Result<Vec<Event>> {
        let readers = match &mut self.readers {
            Some(readers) => readers,
            none => none.insert(Readers::start()?),
        };
        let mut timers = Vec::new();
        for tid in numbered_entries(&format!("/proc/{pid}/task")) {
            for (cpu, owner, renewed) in &readers.cpus {
                let _ = renewed.send(pid);
                check_spare(if timers.len() % SPARE_DESCRIPTORS == 0 { 2 * SPARE_DESCRIPTORS } else { 0 })?;
                let forms = [(true, true), (false, true), (true, false), (false, false)];
                let mut opened = forms.into_iter().map(|(kernel, end_at_exec)| {
                    Event::open(
                        &Timer { period_ns: PERIOD_NS, kernel, end_at_exec, wakes: true, ..timed::timer() },
                        tid,
                        *cpu,
                    )
                });
                // A thread that has ended needs none.
                let Some(timer) = opened.find_map(Result::ok) else { break };
                timer.write_to(owner)?;
                timer.set_enabled(!self.is_resting)?;
                timers.push(timer);
            }
        }
        Ok(timers)
    }

    pub fn set_sampling(&mut self, enabled: bool) {
        if std::mem::replace(&mut self.is_resting, !enabled) == enabled {
            // A timer that stays as it was costs time or readings, not correctness.
            self.watched.iter().flat_map(|(_, timers)| timers).for_each(|timer| _ = timer.set_enabled(enabled));
        }
    }

    pub fn drain(&mut self) -> Vec<Reading> {
        let all = Vec::from_iter(self.readers.iter().flat_map(|readers| readers.readings.try_iter()));
        for (reading, script) in all.iter().filter_map(|reading| Some((reading, reading.script.as_ref()?))) {
            (self.taken, self.late) = (self.taken + 1, self.late + u64::from(reading.is_late));
            self.has_cut_stacks |= script.is_cut;
        }
        all
    }

    pub fn notes(&self) -> impl Iterator<Item = Gap> + use<> {
        let runtime = || CPYTHON.name.to_owned();
        let notes = [
            (self.has_failed, Gap::UnreadFrames { runtime: runtime(), why: Unread::NoTimer }),
            (2 * self.late > self.taken, Gap::LateFrames { runtime: runtime() }),
        ];
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note))
    }
}

/// A timer hangs up once its thread and all that inherited it have ended, or have run another program.
fn has_ended(timer: &Event) -> bool {
    let mut watched = [PollFd::new(timer.as_fd(), PollFlags::empty())];
    poll(&mut watched, PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
}

impl Readers {
    fn start() -> io::Result<Self> {
        let ((life, keeps_alive), (sender, readings)) = (io::pipe()?, mpsc::sync_channel(MOST_WAITING));
        let mut readers = Self { cpus: Vec::new(), readings, life: Some(keeps_alive), threads: Vec::new() };
        for cpu in online_cpus("/".as_ref()).into_iter().map(|cpu| cpu as usize) {
            let ring = Ring::map(Event::open(&timed::timer(), 0, cpu)?, RING_BYTES)?;
            let (renews, renewed) = mpsc::channel();
            readers.cpus.push((cpu, ring.owner().try_clone()?, renews));
            let reader = Reader { cpu, ring, life: life.try_clone()?, renewed, readings: sender.clone() };
            readers.threads.push(thread::Builder::new().name("script-reader".into()).spawn(|| reader.run())?);
        }
        Ok(readers)
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        self.life = None;
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}
