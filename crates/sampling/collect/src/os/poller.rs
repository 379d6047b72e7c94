//! Looks at every watched thread once a tick.

use std::collections::HashMap;

use stallscope_evidence::{State, Wait};
use stallscope_process::clock::MILLISECOND;
use stallscope_process::tree;
use stallscope_profile::{Memory, Recorder, UnwindStart};

use super::calls::CallReader;
use super::counters::Reading;
use super::descriptors::Descriptors;
use super::syscall::{self, Look};
use super::{maps, words_in};
use crate::ranks::Ranks;
use crate::scripts::Interpreters;
use crate::tasks::{Task, Tasks};

const BLOCKED_STACK_BYTES: usize = 4096;
const MOST_EARLY_LOOKS: usize = 4;

pub(crate) struct Poller {
    /// The process whose descendants are watched: ours, if we started the command.
    pub root: u32,
    /// Whether perf records announce threads and mappings, so that we need not search for them.
    announced: bool,
    newest_id: Option<u32>,
    spaces: HashMap<u32, Space>,
    descriptors: Descriptors,
    pub ranks: Ranks,
    pub interpreters: Interpreters,
    /// How many threads may keep their files open.
    open_budget: usize,
}

struct Space {
    layout: (u64, u64),
    first_seen_ns: u64,
    next_read_ns: u64,
}

impl Poller {
    pub fn new(root: u32, announced: bool, open_budget: usize) -> Self {
        Self {
            root,
            announced,
            newest_id: None,
            spaces: HashMap::new(),
            descriptors: Descriptors::default(),
            ranks: Ranks::default(),
            interpreters: Interpreters::default(),
            open_budget,
        }
    }

    /// Takes in a program that is already running. What it has used so far does not count.
    pub fn join(&mut self, tasks: &mut Tasks, recorder: &mut Recorder) {
        self.discover(tasks, recorder);
        for task in tasks.iter_mut() {
            let Some(reading) = task.files.read() else { continue };
            task.files.close();
            task.baseline = reading.counters;
            task.transfers.start_now(task.files.folder());
            self.spaces.entry(task.pid).or_insert_with(|| {
                maps::record(task.pid, task.tid, true, recorder);
                self.ranks.look_at(task.pid);
                Space { layout: reading.layout, first_seen_ns: 0, next_read_ns: 0 }
            });
        }
    }

    pub fn poll(&mut self, now_ns: u64, tasks: &mut Tasks, recorder: &mut Recorder) {
        // A thread that wakes every few microseconds soon queues behind us, and is then never seen
        // blocked. So those are looked at before anything else.
        let elusive = tasks.iter().filter(|task| task.is_elusive).take(MOST_EARLY_LOOKS);
        let mut early: HashMap<u32, Look> =
            elusive.map(|task| (task.tid, syscall::look(task.files.folder()))).collect();
        early.retain(|_, look| matches!(look, Look::Blocked(_)));
        if tasks.take_missed_records() || !self.announced && self.may_have_new_threads() {
            self.discover(tasks, recorder);
        }
        let job = &mut self.descriptors.job;
        job.threads.clear();
        job.threads.extend(tasks.iter().map(|task| (task.tid, task.id)));
        job.processes = tasks.iter().filter(|task| task.tid == task.pid).map(|task| (task.pid, task.id)).collect();
        for (count, task) in tasks.iter_mut().enumerate() {
            self.look_at(task, early.remove(&task.tid), now_ns, recorder);
            if count >= self.open_budget {
                task.files.close();
            }
        }
    }

    /// It is for when perf events are closed or opened again, after which they say nothing of what came between.
    pub fn set_announced(&mut self, announced: bool, tasks: &mut Tasks, recorder: &mut Recorder) {
        self.announced = announced;
        tasks.forget_switches();
        self.discover(tasks, recorder);
        let processes = HashMap::<_, _>::from_iter(tasks.iter().map(|task| (task.pid, task.tid)));
        processes.into_iter().filter(|_| announced).for_each(|(pid, tid)| maps::record(pid, tid, true, recorder));
    }

    pub fn forget(&mut self, pid: u32) {
        self.spaces.remove(&pid);
        self.interpreters.forget(pid);
    }

    /// It is for a process that has just mapped one. Returns whether that can be read.
    pub fn find_interpreter(&mut self, pid: u32) -> bool {
        self.interpreters.forget(pid);
        self.interpreters.attach(pid, pid)
    }

    fn may_have_new_threads(&mut self) -> bool {
        let newest = tree::newest_id();
        std::mem::replace(&mut self.newest_id, newest) != newest || newest.is_none()
    }

    fn discover(&mut self, tasks: &mut Tasks, recorder: &mut Recorder) {
        for (pid, tid) in tree::threads_under(self.root) {
            let is_alive =
                || super::counters::TaskFiles::new(pid, tid).read().is_some_and(|reading| reading.state != 'Z');
            if tasks.get(tid).is_none() && is_alive() {
                tasks.ensure(pid, tid, recorder);
            }
        }
    }

    fn look_at(&mut self, task: &mut Task, early: Option<Look>, now_ns: u64, recorder: &mut Recorder) {
        let is_unchanged = task.state.is_blocked()
            && task.reading.as_ref().is_some_and(|earlier| task.files.has_not_run_since(earlier));
        // The other end of its pipe, or the owner of its lock, may change while it sleeps. So it is read ever more rarely.
        if is_unchanged && now_ns - task.read_ns < (task.read_ns - task.changed_ns).max(50 * MILLISECOND) {
            return task.seen_ns = now_ns;
        }
        let Some(reading) = task.files.read().filter(|reading| !matches!(reading.state, 'Z' | 'X')) else {
            if !self.announced && task.state == State::Runnable {
                task.ran_until_exit = true;
            }
            if std::mem::replace(&mut task.vanished, true) || !self.announced {
                task.state = State::Exited;
            }
            return;
        };
        (task.seen_ns, task.read_ns) = (now_ns, now_ns);
        task.changed_ns = if is_unchanged { task.changed_ns } else { now_ns };
        task.rename(&reading.name, recorder);
        self.follow_lifetime(task, &reading, now_ns, recorder);
        self.follow_space(task, reading.layout, now_ns, recorder);
        task.state = match (reading.state, early) {
            ('S' | 'D' | 'I', _) => {
                self.blocked_state(task, syscall::look(task.files.folder()), reading.state == 'D', recorder)
            }
            ('T', _) => State::Blocked(Wait::Stopped, None),
            // A traced thread shows the same state in job control as in the brief stops of sampling.
            ('t', _) if task.reading.as_ref().is_some_and(|it| it.state == 't' && it.counters == reading.counters) => {
                State::Blocked(Wait::Stopped, None)
            }
            (_, Some(look)) => self.blocked_state(task, look, false, recorder),
            _ => State::Runnable,
        };
        task.reading = Some(reading);
    }

    fn follow_lifetime(&mut self, task: &mut Task, reading: &Reading, now_ns: u64, recorder: &mut Recorder) {
        let Some(lifetime) = recorder.ties.lifetime_mut(task.id) else { return };
        let used = reading.counters.since(task.baseline);
        let is_found_late = task.reading.is_none() && task.baseline == Default::default() && lifetime.start_ns > 0;
        if is_found_late && !self.announced {
            lifetime.start_ns = lifetime.start_ns.max(now_ns.saturating_sub(used.running_ns + used.queued_ns));
        }
        if task.tid == task.pid {
            let parent = self.descriptors.job.threads.get(&reading.parent_pid).copied();
            lifetime.starter = lifetime.starter.or(parent.filter(|&parent| parent < task.id));
            let parents_layout = self.spaces.get(&reading.parent_pid).map(|space| space.layout);
            // A process has no address space in the middle of an exec, and none once it has begun to exit.
            if reading.layout.0 != 0 && task.reading.as_ref().is_none_or(|earlier| earlier.layout != reading.layout) {
                lifetime.is_fork = parents_layout == Some(reading.layout);
                self.descriptors.job.generation += 1;
                task.has_command = false;
            }
            // At both those times there is no command line either, and the name stands in until there is one.
            if !task.has_command {
                let words = words_in(task.pid, "cmdline");
                task.has_command = !words.is_empty();
                lifetime.command = if task.has_command { words } else { vec![reading.name.clone()] };
            }
        }
        let system_before = task.reading.as_ref().map_or(task.baseline.system_ns, |it| it.counters.system_ns);
        if reading.counters.system_ns > system_before {
            let age_ns = now_ns.saturating_sub(lifetime.start_ns);
            lifetime.transfers =
                task.transfers.look(task.files.folder(), now_ns, age_ns).map(Box::new).or(lifetime.transfers.take());
        }
    }

    /// Rereads the mappings after an exec, and ever more rarely as the process ages.
    fn follow_space(&mut self, task: &Task, layout: (u64, u64), now_ns: u64, recorder: &mut Recorder) {
        let fresh = Space { layout, first_seen_ns: now_ns, next_read_ns: now_ns + 50 * MILLISECOND };
        let space = match self.spaces.get_mut(&task.pid) {
            Some(space) if space.layout == layout || layout.0 == 0 => space,
            _ => {
                if !self.announced {
                    recorder.exec(task.pid);
                }
                self.ranks.look_at(task.pid);
                // A fork maps nothing, and has its parent's interpreter.
                if self.spaces.iter().any(|(&pid, it)| it.layout == layout && self.interpreters.has(pid)) {
                    self.interpreters.attach(task.pid, task.tid);
                }
                self.spaces.entry(task.pid).insert_entry(fresh).into_mut()
            }
        };
        if now_ns >= space.next_read_ns {
            // In the middle of an exec, the environment is still empty.
            if now_ns - space.first_seen_ns < 100 * MILLISECOND {
                self.ranks.look_at(task.pid);
            }
            space.next_read_ns = now_ns + (now_ns - space.first_seen_ns).clamp(50 * MILLISECOND, 5000 * MILLISECOND);
            maps::record(task.pid, task.tid, !self.announced, recorder);
        }
    }

    fn blocked_state(&mut self, task: &mut Task, look: Look, uninterruptible: bool, recorder: &mut Recorder) -> State {
        let raw = match look {
            Look::Blocked(raw) => Some(raw),
            Look::Running => return State::Runnable,
            Look::Refused => None,
        };
        let memory = Memory::of(task.tid);
        let is_in_machine = recorder.is_virtual_machine(task.pid);
        let bytes = raw.map(|raw| memory.read(raw.stack_pointer, BLOCKED_STACK_BYTES << u8::from(is_in_machine)));
        let mut has_woken = false;
        let script = raw.filter(|_| self.interpreters.has(task.pid)).and_then(|raw| {
            let script = self.interpreters.stack_of_blocked(task.pid, task.tid);
            match syscall::look(task.files.folder()) {
                Look::Blocked(still) if (still.ip, still.stack_pointer) == (raw.ip, raw.stack_pointer) => {
                    task.last_script = script.map(|script| ((raw.ip, raw.stack_pointer), script));
                }
                // It woke meanwhile, so these frames may be of another line.
                _ => has_woken = true,
            }
            task.last_script.clone().filter(|(at, _)| *at == (raw.ip, raw.stack_pointer)).map(|(_, script)| script)
        });
        if has_woken && script.is_none() {
            return State::Runnable;
        }
        let (folder, image) = (task.files.folder(), recorder.current_image(task.pid));
        let mut call = CallReader {
            pid: task.pid,
            tid: task.tid,
            memory: &memory,
            folder,
            image,
            descriptors: &mut self.descriptors,
        }
        .read(raw.as_ref(), uninterruptible);
        if call.channel.as_deref() == Some("ptrace_stop") {
            return State::Runnable;
        }
        if is_in_machine && call.futex().is_some() {
            call.monitor = recorder.awaited_monitor(task.pid, task.tid);
        }
        let stack = raw.zip(bytes).map(|(raw, bytes)| {
            if !recorder.has_code_at(task.pid, raw.ip) {
                maps::record(task.pid, task.tid, true, recorder);
            }
            let start = UnwindStart::of_blocked(raw.ip, raw.stack_pointer);
            recorder.blocked_stack(task.pid, start, &bytes, script.as_ref())
        });
        State::InCall(recorder.ties.intern(call), stack)
    }
}
