//! What the tracer does at each stop of a thread.

use stallscope_evidence::Release;

use super::calls::{self, Kind};
use super::detour::{Detour, Errand, TIMER_MARK, TIMER_SIGNALS};
use super::message::Message;
use super::programs::{self, Objection};
use super::registers::Registers;
use super::request::{Call, Resume, Stop, Tid};
use super::status::{Status, bit};
use super::thread::{InCall, Leaving, Phase, Shield, Thread, Timer};
use super::tracer::{Occasion, Tracer};

/// Only another thread can change the filters and handlers of one that makes no call, so a look holds for this long.
const STATUS_HOLDS_NS: u64 = 500_000;
/// A new thread or process costs about this many stops before it can be given a timer.
const STOPS_OF_A_BIRTH: u32 = 8;

/// One stop of one thread, which is out of the tracer's table meanwhile.
pub(super) struct Visit<'a> {
    pub tracer: &'a mut Tracer,
    pub tid: Tid,
    pub thread: &'a mut Thread,
    pub now_ns: u64,
}

impl Visit<'_> {
    /// Returns how the thread goes on, and with which signal.
    pub fn handle(&mut self, stop: Stop) -> (Resume, i32) {
        let was_interrupted = std::mem::take(&mut self.thread.is_interrupted);
        let phase = std::mem::replace(&mut self.thread.phase, Phase::Code);
        if let Phase::Timed = phase {
            self.thread.allowance.expect_hurry(self.now_ns);
        }
        let how = match stop {
            Stop::Entry(call) => self.enter(&call, was_interrupted),
            Stop::Exit(result) => self.exit(phase, result),
            Stop::Signal(number) if TIMER_SIGNALS.contains(&number) && self.tid.timer_value() == Some(TIMER_MARK) => {
                self.thread.timer.iter_mut().for_each(|timer| (timer.is_running, timer.times_held_up) = (false, 0));
                self.sample(1, Occasion::Timer);
                self.tracer.schedule.join(self.now_ns);
                self.between_calls()
            }
            Stop::Signal(number) => {
                self.note_signal(number);
                return (self.between_calls(), number);
            }
            Stop::Trap => {
                self.sample(was_interrupted.into(), Occasion::Interrupt);
                self.between_calls()
            }
            Stop::JobControl if self.may_go() => Resume::Detached,
            Stop::JobControl => {
                self.thread.phase = Phase::Suspended;
                Resume::Listening
            }
            Stop::Birth(child) | Stop::Vfork(child) => {
                self.note_birth(child);
                self.tracer.borrowers.extend(matches!(stop, Stop::Vfork(_)).then_some(child));
                self.bear(STOPS_OF_A_BIRTH, Release::ManyBirths);
                // Nothing can break the call any more, and by its exit the child may have ended.
                if self.may_go() { Resume::Detached } else { self.run_call(InCall::default()) }
            }
            Stop::Exec(_) => self.exec(),
            Stop::Gone => Resume::Detached,
        };
        (how, 0)
    }

    fn enter(&mut self, call: &Call, was_interrupted: bool) -> Resume {
        if let Some(Leaving::ByExec(arguments)) = self.thread.leaving {
            Registers::read(self.tid).and_then(|it| it.call_instead(self.tid, libc::SYS_execve, arguments));
            return Resume::Detached;
        }
        let kind = calls::kind_of(self.tid, call);
        self.look_ahead(call, kind);
        self.note_waking(call);
        let timer_signal = self.charge(kind);
        let errand = match (self.thread.timer, timer_signal) {
            (timer, _) if self.thread.leaving.is_some() => {
                Some(timer.map_or(Errand::Nothing, |it| Errand::DeleteTimer(it.id)))
            }
            // The interrupt found it already at the call.
            _ if was_interrupted => Some(Errand::Nothing),
            _ if self.may_run_to_exec(call) => return self.run_timed(),
            (_, None) => None,
            (Some(timer), Some(signal)) if timer.signal != signal => Some(Errand::DeleteTimer(timer.id)),
            (Some(Timer { is_running: true, .. }), _) => return self.run_timed(),
            (Some(Timer { id, .. }), _) => {
                Some(Errand::StartTimer { id, after_ns: self.tracer.schedule.timer_ns(self.now_ns) })
            }
            (None, Some(signal)) => {
                let stale = self.tracer.take_stale_timer(self.thread.pid);
                Some(stale.map_or(Errand::CreateTimer { signal }, Errand::DeleteTimer))
            }
        };
        match errand.and_then(|errand| self.detour(call, errand)) {
            Some(how) => how,
            None if kind == Kind::Fragile => self.shield(call),
            None => self.run_call(InCall { only_waits: calls::only_waits(call), ..InCall::default() }),
        }
    }

    fn note_waking(&mut self, call: &Call) {
        const MOST_ADDRESSES: usize = 64;
        let woken = &mut self.thread.woken_addresses;
        if let Some(address) =
            calls::woken_address(call).filter(|it| woken.len() < MOST_ADDRESSES && !woken.contains(it))
        {
            woken.push(address);
            self.tracer.send(&Message::Wakes { pid: self.thread.pid, tid: self.tid.0, address });
        }
    }

    /// Arranges to be gone before a call that tracing would spoil.
    fn look_ahead(&mut self, call: &Call, kind: Kind) {
        match () {
            () if !call.is_native => self.leave(Release::Has32Bits),
            () if kind == Kind::Unshieldable => self.leave(Release::FragileCalls),
            () if programs::execs_privileged(self.tid, call) => self.leave(Release::Privileged),
            () if programs::prepares_to_trace(call) => {
                self.leave(Release::UsesPtrace);
                if call.number != libc::SYS_ptrace || call.arguments[0] != libc::PTRACE_TRACEME as u64 {
                    self.thread.leaving = Some(Leaving::Last);
                    self.tracer.end(Some(Release::UsesPtrace));
                }
            }
            () if calls::installs_filter(call) => self.leave_with_process(Release::OwnFilter),
            () => self.thread.shuns_timers |= calls::reads_pending_signals(call),
        }
    }

    /// Counts the call's cost. Returns a signal if the thread should run on a timer from here.
    fn charge(&mut self, kind: Kind) -> Option<i32> {
        let (thread, tracer) = (&mut *self.thread, &mut *self.tracer);
        if kind != Kind::Sturdy && self.tid.0 != thread.pid {
            tracer.note_fragile_worker(thread.pid);
        }
        if thread.allowance.affords_call(kind == Kind::Sturdy, &mut tracer.shared, self.now_ns) {
            return None;
        }
        if !thread.allowance.makes_only_sturdy_calls() && !tracer.takes_risks {
            if !thread.allowance.bears(2, self.now_ns) {
                self.leave(Release::FragileCalls);
            }
            return None;
        }
        let may_run_unseen = tracer.conditions.has_timers && !thread.shuns_timers && !self.expects_ignored_signal();
        let signal = may_run_unseen.then(|| self.timer_signal()).flatten();
        if signal.is_none() {
            self.bear(2, Release::ManyCalls);
        }
        signal
    }

    /// Such a signal could break a fragile call that the thread makes while it runs on a timer.
    fn expects_ignored_signal(&mut self) -> bool {
        const IGNORED_JUST_IN_CASE: [i32; 12] = {
            use libc::*;
            [SIGCHLD, SIGCONT, SIGURG, SIGWINCH, SIGPIPE, SIGXFSZ, SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU]
        };
        let ignored = self.status().map_or(0, |status| status.ignored & !status.blocked);
        // Whoever ignores another one, such as SIGALRM, has reason to.
        let is_on_purpose = IGNORED_JUST_IN_CASE.iter().fold(ignored, |rest, &it| rest & !bit(it))
            & !self.tracer.conditions.ignored
            != 0;
        let awaits_child = ignored & bit(libc::SIGCHLD) != 0 && self.tracer.may_get_sigchld(self.thread.pid, self.tid);
        !self.tracer.takes_risks
            && (is_on_purpose || awaits_child || self.tracer.is_sent_ignored_signals(self.thread.pid))
    }

    fn timer_signal(&mut self) -> Option<i32> {
        // This look is the cheaper one, and settles it for a thread that blocks everything.
        let blocked = self.tid.blocked_signals().filter(|blocked| blocked & bit(TIMER_SIGNALS[1]) == 0)?;
        let taken = blocked | self.status()?.caught;
        Some(TIMER_SIGNALS[usize::from(taken & bit(TIMER_SIGNALS[0]) != 0)])
    }

    /// `posix_spawn` resets every signal's action, which takes over a hundred calls.
    fn may_run_to_exec(&self, call: &Call) -> bool {
        call.number == libc::SYS_rt_sigaction
            && self.tracer.borrowers.contains(&self.tid)
            && self.tracer.programs.can_repeat_any_exec()
    }

    fn detour(&mut self, call: &Call, errand: Errand) -> Option<Resume> {
        let detour = self.status().and_then(|_| Detour::begin(self.tid, call, errand));
        self.thread.shuns_timers |= detour.is_none();
        self.thread.phase = Phase::Detour(detour?.into());
        Some(Resume::ToNextCall)
    }

    fn shield(&mut self, call: &Call) -> Resume {
        let Some(status) = Status::of(self.tid) else { return self.run_call(InCall::default()) };
        let shield = Shield { own_mask: status.blocked, added: status.ignored & !status.blocked };
        // One that came just before the stop has already marked the thread, and must be out of the way first.
        if status.pending & shield.added != 0
            && let Some(how) = self.detour(call, Errand::Nothing)
        {
            return how;
        }
        self.tid.set_blocked_signals(shield.own_mask | shield.added);
        self.run_call(InCall { shield: Some(shield), ..InCall::default() })
    }

    fn run_call(&mut self, call: InCall) -> Resume {
        self.thread.status = None;
        self.thread.phase = Phase::Call(call);
        Resume::ToNextCall
    }

    fn run_timed(&mut self) -> Resume {
        self.thread.status = None;
        self.thread.phase = Phase::Timed;
        Resume::Freely
    }

    fn exit(&mut self, phase: Phase, result: i64) -> Resume {
        match phase {
            Phase::Call(InCall { shield, samples_due, .. }) => {
                shield.into_iter().for_each(|shield| self.tid.set_blocked_signals(shield.own_mask));
                self.sample(samples_due, Occasion::Call);
            }
            Phase::Detour(detour) => match (detour.errand, detour.end(self.tid)) {
                (Errand::CreateTimer { signal }, Some(id)) if result == 0 => {
                    self.thread.timer = Some(Timer { id, signal, is_running: false, times_held_up: 0 })
                }
                (Errand::StartTimer { .. }, _) if result == 0 => {
                    self.thread.timer.iter_mut().for_each(|timer| timer.is_running = true);
                    if self.thread.leaving.is_none() {
                        return self.run_timed();
                    }
                }
                (Errand::CreateTimer { .. } | Errand::StartTimer { .. }, _) => self.thread.shuns_timers = true,
                (Errand::DeleteTimer(id), _) => self.thread.timer.take_if(|timer| timer.id == id).map_or((), drop),
                (Errand::Nothing, _) => {}
            },
            _ => {}
        }
        self.between_calls()
    }

    /// A thread is let go here and not in a call, since detaching marks it as an interrupt does.
    fn between_calls(&self) -> Resume {
        if self.may_go() { Resume::Detached } else { Resume::ToNextCall }
    }

    fn may_go(&self) -> bool {
        self.thread.leaving.is_some_and(|leaving| !matches!(leaving, Leaving::ByExec(_)))
            && !self.thread.would_catch_timer(self.tid)
    }

    /// A child's SIGCHLD is dropped if its parent thread is not traced. Otherwise it may wake any thread of the process.
    fn note_birth(&mut self, child: Tid) {
        let pid = self.thread.pid;
        if Status::of(child).is_some_and(|status| status.pid == pid) {
            return;
        }
        self.tracer.note_parent(pid, self.tid);
        if (self.tracer.has_fragile_worker(pid) || self.tracer.has_unseen_sibling(pid, self.tid))
            && self.status().is_some_and(|it| it.ignored & bit(libc::SIGCHLD) != 0)
        {
            self.leave(Release::FragileCalls);
        }
    }

    fn note_signal(&mut self, number: i32) {
        self.bear(1, Release::ManySignals);
        // SIGPIPE comes from the thread's own call, once that is over.
        if number == libc::SIGPIPE || Status::of(self.tid).is_none_or(|it| it.ignored & bit(number) == 0) {
            return;
        }
        if number != libc::SIGCHLD {
            self.tracer.note_ignored_signal(self.thread.pid);
        }
        // While the first thread is stopped, the process's signals go to the others, and only its being traced keeps
        // the ignored ones from being dropped.
        if self.tid.0 == self.thread.pid && self.tracer.has_fragile_worker(self.thread.pid) {
            self.leave(Release::FragileCalls);
        }
    }

    fn exec(&mut self) -> Resume {
        self.tracer.borrowers.remove(&self.tid);
        self.tracer.interpreters.forget(self.thread.pid);
        (self.thread.timer, self.thread.shuns_timers) = (None, false);
        self.thread.allowance.expect_hurry(self.now_ns);
        match self.tracer.programs.objection_to(self.tid) {
            Some(Objection::Debugger) => {
                self.leave(Release::UsesPtrace);
                self.tracer.end(Some(Release::UsesPtrace));
            }
            Some(Objection::Other(reason)) => {
                self.leave(reason);
                let again = (reason == Release::Privileged).then(|| programs::same_exec(self.tid)).flatten();
                self.thread.leaving = again.map(Leaving::ByExec).or(self.thread.leaving);
            }
            None if Registers::read(self.tid).is_none() => self.leave(Release::Has32Bits),
            None => {}
        }
        self.run_call(InCall::default())
    }

    /// None if the thread has a seccomp filter that we have not tried, which also means that it is let go.
    pub fn status(&mut self) -> Option<Status> {
        self.thread.status = self.thread.status.filter(|(_, seen_ns)| self.now_ns < seen_ns + STATUS_HOLDS_NS);
        let (status, _) =
            *self.thread.status.get_or_insert_with(|| (Status::of(self.tid).unwrap_or_default(), self.now_ns));
        // A thread that has just been killed shows nothing.
        if status.pid != 0 && status.filters != self.tracer.conditions.filters {
            self.leave(Release::OwnFilter);
            return None;
        }
        (status.pid != 0).then_some(status)
    }

    fn sample(&mut self, times: u32, occasion: Occasion) {
        if times > 0 && self.thread.leaving.is_none() {
            self.thread.last_sample_ns = self.now_ns;
            self.tracer.sample(self.tid, self.thread.pid, times, occasion, self.now_ns);
        }
    }

    fn bear(&mut self, stops: u32, or_else: Release) {
        if !self.thread.allowance.bears(stops, self.now_ns) {
            self.leave(or_else);
        }
    }

    fn leave(&mut self, reason: Release) {
        if self.thread.leaving.is_none() {
            self.thread.leaving = Some(Leaving::Because(reason));
            self.tracer.report_release(self.tid, reason);
            self.tracer.release_addressees(self.thread.pid, reason);
        }
    }

    fn leave_with_process(&mut self, reason: Release) {
        self.leave(reason);
        let pid = self.thread.pid;
        self.tracer.release(Some(reason), |_, other| other.pid == pid);
    }
}
