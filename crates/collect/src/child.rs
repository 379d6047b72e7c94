//! The command that we start: held before its exec, signalled as we are, and waited for.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{self, ForkResult, Pid};
use stallscope_evidence::{Ending, Usage};
use stallscope_regions::{Listener, VARIABLE};

use crate::clock::Clock;
use crate::rerun::{Job, Output};
use crate::signals::{Received, Signals};
use crate::{Error, ptrace};

/// How long a child gets to act on a signal before we go on without it.
pub(crate) const GRACE: Duration = Duration::from_secs(1);

pub struct Child {
    pub(crate) pid: u32,
    pub(crate) ending: Option<Ending>,
    pub(crate) signals: Rc<Signals>,
    signalled: bool,
    /// Set where its output is ours to read, and not the user's.
    pub(crate) output: Option<Output>,
}

/// A forked child that waits for `open` before its exec, and exits if this is dropped instead.
pub(crate) struct Gate {
    command: String,
    go: OwnedFd,
    failure: File,
}

impl Child {
    pub(crate) fn fork(command: &[OsString], signals: Rc<Signals>) -> Result<(Self, Gate), Error> {
        Self::fork_with(command, signals, None, None)
    }

    pub(crate) fn fork_with(
        command: &[OsString],
        signals: Rc<Signals>,
        job: Option<&Job>,
        regions: Option<&Listener>,
    ) -> Result<(Self, Gate), Error> {
        let (output, streams) = job.map(|job| Output::open(job.progress.clone())).transpose()?.unzip();
        let name = command.first().map(|name| name.to_string_lossy().into_owned()).unwrap_or_default();
        let arguments: Result<Vec<CString>, _> = command.iter().map(|word| CString::new(word.as_bytes())).collect();
        let arguments = arguments.map_err(|error| Error::Start { command: name.clone(), error: error.into() })?;
        let own = job.iter().flat_map(|job| &job.environment).map(|(name, value)| (*name, OsString::from(value)));
        let environment = Vec::from_iter(own.chain(regions.and_then(Listener::path).map(|it| (VARIABLE, it.into()))));
        let (wait_for_go, go) = unistd::pipe2(OFlag::O_CLOEXEC)?;
        let (failure, report_failure) = unistd::pipe2(OFlag::O_CLOEXEC)?;

        // SAFETY: this process has one thread, so the child's copy of it is whole.
        match unsafe { unistd::fork() }? {
            ForkResult::Parent { child } => {
                let child = Self { pid: child.as_raw() as u32, ending: None, signals, signalled: false, output };
                Ok((child, Gate { command: name, go, failure: failure.into() }))
            }
            ForkResult::Child => {
                drop(go);
                if let (Ok(1), Some(program)) = (unistd::read(&wait_for_go, &mut [0]), arguments.first()) {
                    signals.restore_in_child();
                    if let Some([input, out, errors]) = &streams {
                        let _ = (unistd::dup2_stdin(input), unistd::dup2_stdout(out), unistd::dup2_stderr(errors));
                    }
                    for (name, value) in &environment {
                        // SAFETY: the child has one thread.
                        unsafe { std::env::set_var(name, value) };
                    }
                    let Err(errno) = unistd::execvp(program, &arguments);
                    let _ = unistd::write(&report_failure, &(errno as i32).to_ne_bytes());
                }
                // SAFETY: `_exit` runs none of the parent's destructors or exit handlers.
                unsafe { libc::_exit(127) }
            }
        }
    }

    /// Waits for a signal or for output, which it reads.
    pub(crate) fn listen(&mut self, timeout: Duration, clock: Clock) -> Option<Received> {
        let received =
            self.signals.wait_also_for(self.output.as_ref().and_then(Output::descriptor).as_slice(), timeout);
        self.output.iter_mut().for_each(|output| output.drain(clock.now()));
        received
    }

    pub(crate) fn pass_on(&mut self, received: Received) {
        if let Received::End { signal, from_terminal } = received {
            self.signalled = true;
            if !from_terminal && self.ending.is_none() {
                let _ = nix::sys::signal::kill(Pid::from_raw(self.pid as i32), signal);
            }
        }
    }

    pub(crate) fn notice(&mut self, pid: u32, status: i32) {
        if pid == self.pid && libc::WIFEXITED(status) {
            self.ending = Some(Ending::Exited(libc::WEXITSTATUS(status)));
        } else if pid == self.pid && libc::WIFSIGNALED(status) {
            self.ending = Some(Ending::Killed(libc::WTERMSIG(status)));
        }
    }

    /// Waits for the command to end. If it outlasts a second request to end, it is left running
    /// and the result is that of a process killed by that signal.
    pub fn wait(mut self) -> Ending {
        let mut giving_up: Option<(Instant, i32)> = None;
        loop {
            self.reap();
            if let Some(ending) = self.ending {
                return ending;
            }
            if let Some((_, signal)) = giving_up.filter(|(since, _)| since.elapsed() >= GRACE) {
                return Ending::Killed(signal);
            }
            match self.signals.wait(if giving_up.is_some() { GRACE / 10 } else { Duration::MAX }) {
                Some(Received::Suspend) => self.signals.suspend(),
                Some(received @ Received::End { signal, .. }) => {
                    giving_up = giving_up.or(self.signalled.then(|| (Instant::now(), signal as i32)));
                    self.pass_on(received);
                }
                _ => {}
            }
        }
    }

    /// Leaves it unreaped, so that /proc still shows its last figures.
    pub(crate) fn has_ended(&self) -> bool {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        self.ending.is_some() || waitid(Id::Pid(Pid::from_raw(self.pid as i32)), flags) != Ok(WaitStatus::StillAlive)
    }

    pub(crate) fn reap(&mut self) {
        while let Some((pid, status)) = next_status() {
            self.notice(pid, status);
            ptrace::release_straggler(pid, status);
        }
    }
}

impl Gate {
    /// Returns once the exec has succeeded or failed.
    pub fn open(mut self) -> Result<(), Error> {
        unistd::write(&self.go, &[1])?;
        let mut errno = [0; 4];
        match self.failure.read_exact(&mut errno) {
            Ok(()) => Err(Error::Start {
                command: self.command,
                error: io::Error::from_raw_os_error(i32::from_ne_bytes(errno)),
            }),
            Err(_) => Ok(()),
        }
    }
}

/// The next child or traced thread that has ended or stopped for us, with its raw status:
/// the typed wrappers reject real-time signals.
pub(crate) fn next_status() -> Option<(u32, i32)> {
    let mut status = 0;
    // SAFETY: `status` is a valid place for the result.
    let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) };
    (pid > 0).then_some((pid as u32, status))
}

/// What all reaped descendants used, and the largest resident size among them.
pub(crate) fn usage_of_children() -> Option<(Usage, u64)> {
    getrusage(UsageWho::RUSAGE_CHILDREN).ok().map(|usage| totals_of(usage.as_ref()))
}

pub(crate) fn totals_of(usage: &libc::rusage) -> (Usage, u64) {
    let [user_us, system_us] =
        [usage.ru_utime, usage.ru_stime].map(|time| TimeVal::from(time).num_microseconds() as u64);
    (Usage { user_us, system_us, faults: (usage.ru_minflt + usage.ru_majflt) as u64 }, usage.ru_maxrss as u64 * 1024)
}

/// The largest resident size is 0 unless it is a new record.
pub(crate) fn usage_since((earlier, largest): (Usage, u64)) -> Option<(Usage, u64)> {
    let (now, resident) = usage_of_children()?;
    let (user_us, system_us) = (now.user_us - earlier.user_us, now.system_us - earlier.system_us);
    Some((
        Usage { user_us, system_us, faults: now.faults - earlier.faults },
        if resident > largest { resident } else { 0 },
    ))
}
