//! The command that we start: held before its exec, signalled as we are, and waited for.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;
use std::time::Duration;

use nix::fcntl::OFlag;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, kill};
use nix::sys::time::{TimeVal, TimeValLike};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{self, ForkResult, Pid};
use stallscope_evidence::{Ending, Usage};
use stallscope_region_channel::{Listener, VARIABLE};

use crate::clock::Clock;
use crate::hidden_output::Output;
use crate::signals::{Received, Signals};
use crate::{Error, Job};

pub struct Child {
    pub pid: u32,
    pub ending: Option<Ending>,
    pub signals: Rc<Signals>,
    /// Set where its output is ours to read, and not the user's.
    pub output: Option<Output>,
}

/// A forked child that waits for `open` before its exec, and exits if this is dropped instead.
pub struct Gate {
    command: String,
    go: OwnedFd,
    /// It brings one byte when the child is ready, and an error number if the exec fails.
    failure: File,
}

impl Child {
    pub fn fork(command: &[OsString], signals: Rc<Signals>) -> Result<(Self, Gate), Error> {
        Self::fork_with(command, signals, None, None)
    }

    pub fn fork_with(
        command: &[OsString],
        signals: Rc<Signals>,
        job: Option<&Job>,
        regions: Option<&Listener>,
    ) -> Result<(Self, Gate), Error> {
        signals.expect_command();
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
                let child = Self { pid: child.as_raw() as u32, ending: None, signals, output };
                child.signals.set_command(Some(child.pid));
                drop(report_failure);
                let mut gate = Gate { command: name, go, failure: failure.into() };
                gate.failure.read_exact(&mut [0])?;
                Ok((child, gate))
            }
            ForkResult::Child => {
                drop(go);
                allow_tracing_by(unistd::getppid().as_raw());
                let _ = unistd::write(&report_failure, &[0]);
                if let (Ok(1), Some(program)) = (unistd::read(&wait_for_go, &mut [0]), arguments.first()) {
                    allow_tracing_by(0);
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
    pub fn listen(&mut self, timeout: Duration, clock: Clock) -> Option<Received> {
        let received =
            self.signals.wait_also_for(self.output.as_ref().and_then(Output::descriptor).as_slice(), timeout);
        self.output.iter_mut().for_each(|output| output.drain(clock.now()));
        received
    }

    pub fn terminate(&self) {
        if self.ending.is_none() {
            let _ = kill(Pid::from_raw(self.pid as i32), Signal::SIGTERM);
        }
    }

    pub fn notice(&mut self, pid: u32, status: i32) {
        if pid == self.pid && libc::WIFEXITED(status) {
            self.ending = Some(Ending::Exited(libc::WEXITSTATUS(status)));
        } else if pid == self.pid && libc::WIFSIGNALED(status) {
            self.ending = Some(Ending::Killed(libc::WTERMSIG(status)));
        }
        if pid == self.pid {
            self.signals.set_command(None);
        }
    }

    /// Waits for the command to end, for as long as it takes. Whether a signal ends it is its own affair.
    pub fn wait(mut self) -> Ending {
        loop {
            self.reap();
            if let Some(ending) = self.ending {
                return ending;
            }
            self.signals.wait(Duration::MAX);
        }
    }

    /// Leaves it unreaped, so that /proc still shows its last figures.
    pub fn has_ended(&self) -> bool {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        self.ending.is_some() || waitid(Id::Pid(Pid::from_raw(self.pid as i32)), flags) != Ok(WaitStatus::StillAlive)
    }

    /// Reaps what we have adopted, and leaves the command.
    pub fn reap_orphans(&self) {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        let ended = || waitid(Id::All, flags).ok()?.pid().filter(|pid| pid.as_raw() as u32 != self.pid);
        std::iter::from_fn(ended).for_each(|pid| _ = waitid(Id::Pid(pid), WaitPidFlag::WEXITED));
    }

    pub fn reap(&mut self) {
        while let Some((pid, status)) = next_status() {
            self.notice(pid, status);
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

/// Under Yama only an ancestor may trace a process, unless it names another, and our tracer is its sibling.
/// The right extends to the descendants of `pid`, and 0 takes it back.
pub fn allow_tracing_by(pid: i32) {
    // SAFETY: this request takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, pid as libc::c_ulong, 0, 0, 0) };
}

/// The next child that has ended, with its raw status: the typed wrappers reject real-time signals.
fn next_status() -> Option<(u32, i32)> {
    let mut status = 0;
    // SAFETY: `status` is a valid place for the result.
    let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) };
    (pid > 0).then_some((pid as u32, status))
}

/// What all reaped descendants used, and the largest resident size among them.
pub fn usage_of_children() -> Option<(Usage, u64)> {
    getrusage(UsageWho::RUSAGE_CHILDREN).ok().map(|usage| totals_of(usage.as_ref()))
}

pub fn totals_of(usage: &libc::rusage) -> (Usage, u64) {
    let [user_us, system_us] =
        [usage.ru_utime, usage.ru_stime].map(|time| TimeVal::from(time).num_microseconds() as u64);
    (Usage { user_us, system_us, faults: (usage.ru_minflt + usage.ru_majflt) as u64 }, usage.ru_maxrss as u64 * 1024)
}

/// The largest resident size is 0 unless it is a new record.
pub fn usage_since((earlier, largest): (Usage, u64)) -> Option<(Usage, u64)> {
    let (now, resident) = usage_of_children()?;
    let (user_us, system_us) = (now.user_us - earlier.user_us, now.system_us - earlier.system_us);
    Some((
        Usage { user_us, system_us, faults: now.faults - earlier.faults },
        if resident > largest { resident } else { 0 },
    ))
}
