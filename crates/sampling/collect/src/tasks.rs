//! The watched threads, and their time as switch records and /proc together tell it.

use std::collections::{BTreeMap, BTreeSet};

use stallscope_evidence::{Lifetime, Slice, State, Switch, Thread, ThreadId, Tick};
use stallscope_inspect::python;
use stallscope_profile::Recorder;

use crate::os::counters::{Counters, Reading, TaskFiles};
use crate::os::transfers::TransferWatch;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Switched {
    Running,
    Queued,
    /// Blocked, or not known.
    #[default]
    Off,
}

pub(crate) struct Task {
    pub id: ThreadId,
    pub pid: u32,
    pub tid: u32,
    pub state: State,
    pub files: TaskFiles,
    pub reading: Option<Reading>,
    /// Whether /proc no longer has it. Its last records may still be in a ring.
    pub vanished: bool,
    /// Whether it was running at one look and gone at the next, with no record of when it ended.
    pub ran_until_exit: bool,
    pub ran_in_last_tick: bool,
    /// Whether it waited for a CPU during much of the last tick.
    pub queued_in_last_tick: bool,
    /// These say when it was last seen alive, last read in full, and last found to have run.
    pub seen_ns: u64,
    pub read_ns: u64,
    pub changed_ns: u64,
    pub has_command: bool,
    pub transfers: TransferWatch,
    /// Whether it has had samples, and can get more.
    pub is_sampled: bool,
    /// Whether it was blocked for much of the last tick, yet the look found it runnable.
    pub is_elusive: bool,
    /// It had these frames when it was last blocked with this instruction and stack pointer.
    pub last_script: Option<((u64, u64), python::Stack)>,
    /// What it had used before watching began.
    pub baseline: Counters,
    reported: Counters,
    from_switches: Counters,
    switched: (Switched, u64),
}

#[derive(Default)]
pub(crate) struct Tasks {
    by_tid: BTreeMap<u32, Task>,
    /// Exited threads whose ID was taken again within the tick.
    replaced: Vec<Task>,
    /// These ended in the last tick, by TID. The tracer may yet say when.
    just_ended: BTreeMap<u32, ThreadId>,
    last_tick_ns: u64,
    missed_records: bool,
    /// Whether some process sends no records, so that its threads and children must be searched for.
    has_silent_process: bool,
    /// What all threads have used.
    pub used: Counters,
    /// The running time of those that were being sampled.
    sampled_us: u64,
}

impl Task {
    pub fn rename(&self, name: &str, recorder: &mut Recorder) {
        if let Some(thread) = recorder.thread_mut(self.id).filter(|thread| thread.name != name) {
            thread.name = name.to_owned();
        }
    }

    fn switch(&mut self, time_ns: u64, to: Switched) {
        let (from, since_ns) = std::mem::replace(&mut self.switched, (to, time_ns));
        let spent = time_ns.saturating_sub(since_ns);
        match from {
            Switched::Running => self.from_switches.running_ns += spent,
            Switched::Queued => self.from_switches.queued_ns += spent,
            Switched::Off => {}
        }
    }

    /// Each source misses something: switch records the wait after a wake-up, /proc the latest
    /// milliseconds. So the larger total counts, and what does not fit this tick goes to the next.
    fn slice(&mut self, end_ns: u64, length_ns: u64) -> Slice {
        self.switch(end_ns, self.switched.0);
        let polled =
            self.reading.as_ref().map_or_else(Counters::default, |reading| reading.counters.since(self.baseline));
        let owed = polled.max(self.from_switches).since(self.reported);
        let uncounted_ns = if self.ran_until_exit { length_ns / 2 } else { 0 };
        let running_ns = (owed.running_ns + uncounted_ns).min(length_ns);
        let (queued_ns, system_ns) = (owed.queued_ns.min(length_ns - running_ns), owed.system_ns.min(running_ns));
        self.reported = self.reported.plus(Counters { running_ns, queued_ns, system_ns, ..owed });
        self.is_elusive = self.state == State::Runnable && (running_ns + queued_ns) * 4 < length_ns * 3;
        self.ran_in_last_tick = running_ns > 0;
        self.queued_in_last_tick = queued_ns * 10 > length_ns;
        let (running_us, queued_us, system_us) = (running_ns / 1000, queued_ns / 1000, system_ns / 1000);
        Slice { thread: self.id, running_us, queued_us, system_us, faults: owed.faults, state: self.state }
    }
}

impl Tasks {
    pub fn iter(&self) -> impl Iterator<Item = &Task> {
        self.by_tid.values().filter(|task| task.state != State::Exited)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Task> {
        self.by_tid.values_mut().filter(|task| task.state != State::Exited)
    }

    pub fn get(&self, tid: u32) -> Option<&Task> {
        self.by_tid.get(&tid)
    }

    pub fn ensure(&mut self, pid: u32, tid: u32, recorder: &mut Recorder) -> &mut Task {
        let leader = (tid != pid && self.get(tid).is_none()).then(|| self.leader_of(pid, recorder));
        let start_ns = self.last_tick_ns;
        let lifetime = Lifetime { start_ns, leader, starter: leader, ..Lifetime::default() };
        self.by_tid.entry(tid).or_insert_with(|| Task {
            id: recorder.add_thread(Thread { pid, tid, name: String::new() }, lifetime),
            pid,
            tid,
            state: State::Runnable,
            files: TaskFiles::new(pid, tid),
            reading: None,
            vanished: false,
            ran_until_exit: false,
            ran_in_last_tick: true,
            queued_in_last_tick: false,
            seen_ns: start_ns,
            read_ns: 0,
            changed_ns: 0,
            has_command: false,
            transfers: TransferWatch::default(),
            is_sampled: false,
            is_elusive: false,
            last_script: None,
            baseline: Counters::default(),
            reported: Counters::default(),
            from_switches: Counters::default(),
            switched: Default::default(),
        })
    }

    /// A sample may come before its process is known, and a process may outlive its first thread.
    fn leader_of(&mut self, pid: u32, recorder: &mut Recorder) -> ThreadId {
        let sibling = self.get(pid).or_else(|| self.by_tid.values().find(|task| task.pid == pid)).map(|task| task.id);
        match sibling {
            Some(id) => recorder.ties.lifetime_mut(id).and_then(|lifetime| lifetime.leader).unwrap_or(id),
            None => self.ensure(pid, pid, recorder).id,
        }
    }

    pub fn start(&mut self, pid: u32, tid: u32, parent_tid: u32, time_ns: u64, recorder: &mut Recorder) {
        let name =
            self.get(parent_tid).and_then(|parent| recorder.thread_mut(parent.id)).map(|parent| parent.name.clone());
        self.make_room(tid);
        let starter = self.get(parent_tid).map(|parent| parent.id);
        let task = self.ensure(pid, tid, recorder);
        task.rename(&name.unwrap_or_default(), recorder);
        task.switched.1 = time_ns;
        if let Some(lifetime) = recorder.ties.lifetime_mut(task.id) {
            lifetime.starter = starter.filter(|&starter| starter < task.id);
            (lifetime.start_ns, lifetime.is_fork) = (time_ns, tid == pid);
        }
    }

    /// After an exec the thread is running, under its process's ID even if that one's owner has exited.
    pub fn revive(&mut self, pid: u32, tid: u32, time_ns: u64, recorder: &mut Recorder) {
        self.make_room(tid);
        let task = self.ensure(pid, tid, recorder);
        task.switch(time_ns, Switched::Running);
        task.has_command = false;
        if let Some(lifetime) = recorder.ties.lifetime_mut(task.id) {
            (lifetime.is_fork, lifetime.command) = (false, Vec::new());
        }
    }

    fn make_room(&mut self, tid: u32) {
        if self.get(tid).is_some_and(|task| task.state == State::Exited) {
            self.replaced.extend(self.by_tid.remove(&tid));
        }
    }

    pub fn switch(&mut self, tid: u32, time_ns: u64, to: Switched, recorder: &mut Recorder) {
        if let Some(task) = self.by_tid.get_mut(&tid).filter(|task| task.state != State::Exited) {
            if to == Switched::Off || (task.switched.0, to) == (Switched::Off, Switched::Running) {
                recorder.ties.switch(Switch { time_ns, thread: task.id, blocks: to == Switched::Off });
            }
            task.switch(time_ns, to);
        }
    }

    /// Keeps the exact time of a thread's end, whether or not a look has found it gone.
    pub fn note_end(&self, tid: u32, time_ns: u64, recorder: &mut Recorder) {
        let id = self.get(tid).map(|task| task.id).or(self.just_ended.get(&tid).copied());
        if let Some(lifetime) = id.and_then(|id| recorder.ties.lifetime_mut(id)) {
            (lifetime.end_ns, lifetime.has_exact_end) = (Some(time_ns.max(lifetime.start_ns)), true);
        }
    }

    pub fn exit(&mut self, tid: u32, time_ns: u64, recorder: &mut Recorder) {
        self.note_end(tid, time_ns, recorder);
        if let Some(task) = self.by_tid.get_mut(&tid) {
            task.switch(time_ns, Switched::Off);
            task.state = State::Exited;
        }
    }

    pub fn records_were_lost(&mut self) {
        self.missed_records = true;
        self.forget_switches();
    }

    /// Leaves the thread, and all that it starts, to /proc.
    pub fn lose_records_of(&mut self, tid: u32, time_ns: u64) {
        self.has_silent_process = true;
        self.by_tid.get_mut(&tid).into_iter().for_each(|task| task.switch(time_ns, Switched::Off));
        self.stop_sampling(tid);
    }

    /// Leaves the time up to each thread's next switch to /proc.
    pub fn forget_switches(&mut self) {
        self.by_tid.values_mut().for_each(|task| task.switched.0 = Switched::Off);
    }

    pub fn stop_sampling(&mut self, tid: u32) {
        self.by_tid.get_mut(&tid).into_iter().for_each(|task| task.is_sampled = false);
    }

    /// Whether enough of the work was seen for its samples to be worth keeping.
    pub fn were_mostly_sampled(&self) -> bool {
        self.sampled_us * 3 > self.used.running_ns / 1000
    }

    /// Whether threads may have started unseen since the last call.
    pub fn take_missed_records(&mut self) -> bool {
        std::mem::take(&mut self.missed_records) || self.has_silent_process
    }

    /// Closes the tick, and returns the processes that ended in it.
    pub fn tick(&mut self, end_ns: u64, recorder: &mut Recorder) -> BTreeSet<u32> {
        let length_ns = end_ns.saturating_sub(std::mem::replace(&mut self.last_tick_ns, end_ns));
        let all = self.by_tid.values_mut().chain(&mut self.replaced);
        let mut slices = Vec::new();
        for task in all {
            let before = task.reported;
            let slice = task.slice(end_ns, length_ns);
            self.used = self.used.plus(task.reported.since(before));
            self.sampled_us += if task.is_sampled { slice.running_us } else { 0 };
            slices.push(slice);
            if let Some(lifetime) = recorder.ties.lifetime_mut(task.id).filter(|_| task.state == State::Exited) {
                lifetime.end_ns = lifetime.end_ns.or(Some(task.seen_ns.max(lifetime.start_ns)));
            }
        }
        slices.sort_by_key(|slice| slice.thread);
        recorder.tick(Tick { end_ns, slices });

        self.replaced.clear();
        let exited = Vec::from_iter(self.by_tid.extract_if(.., |_, task| task.state == State::Exited));
        self.just_ended = exited.iter().map(|(tid, task)| (*tid, task.id)).collect();
        let mut ended: BTreeSet<u32> = exited.iter().map(|(_, task)| task.pid).collect();
        for task in self.by_tid.values() {
            ended.remove(&task.pid);
        }
        ended
    }
}
