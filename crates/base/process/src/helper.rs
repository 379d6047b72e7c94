//! Small processes of our own that work beside a run, and are no part of the program.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use nix::errno::Errno;
use nix::sys::signal::SigSet;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use procfs::process::Process;

use crate::numbered_entries;

static UNREAPED: Mutex<Vec<u32>> = Mutex::new(Vec::new());

pub fn is_helper(pid: u32) -> bool {
    UNREAPED.lock().is_ok_and(|pids| pids.contains(&pid))
}

/// Runs `work` in a new process, and returns our end of a connection to it. The helper blocks every signal and
/// holds none of our files, so it should end when the connection does.
pub fn start(name: &CStr, work: impl FnOnce(UnixStream)) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    // A child without an exit signal is not seen by an ordinary wait, so its time never counts as the program's.
    // SAFETY: this process has one thread, so the copy is whole, and a clone without flags takes no pointers.
    let pid = Errno::result(unsafe { libc::syscall(libc::SYS_clone, 0, 0, 0, 0, 0) })?;
    if pid != 0 {
        UNREAPED.lock().iter_mut().for_each(|pids| pids.push(pid as u32));
        return Ok(ours);
    }
    let _ = catch_unwind(AssertUnwindSafe(|| {
        let _ = SigSet::all().thread_block();
        let inherited = Vec::from_iter(numbered_entries("/proc/self/fd").map(|number| number as i32));
        for number in inherited.into_iter().chain([ours.as_raw_fd()]).filter(|&it| it != theirs.as_raw_fd()) {
            // SAFETY: the owners of these descriptors are never used or dropped in this process.
            unsafe { libc::close(number) };
        }
        rename(name);
        work(theirs);
    }));
    // SAFETY: `_exit` runs none of the parent's destructors or exit handlers.
    unsafe { libc::_exit(0) }
}

/// Collects helpers that have ended. This adds to our children's rusage, so it belongs between runs.
pub fn reap_ended() {
    let flags = WaitPidFlag::WNOHANG | WaitPidFlag::__WALL;
    let lives = |&pid: &u32| waitpid(Pid::from_raw(pid as i32), Some(flags)) == Ok(WaitStatus::StillAlive);
    UNREAPED.lock().iter_mut().for_each(|pids| pids.retain(lives));
}

/// Replaces the name and the command line, so that `pkill stallscope` means the process that the user started.
fn rename(name: &CStr) -> Option<()> {
    nix::sys::prctl::set_name(name).ok()?;
    let stat = Process::myself().and_then(|own| own.stat()).ok()?;
    let (start, end) = stat.arg_start.zip(stat.arg_end)?;
    let mut line = name.to_bytes().to_vec();
    line.resize(end.checked_sub(start + 1)? as usize, 0);
    File::options().write(true).open("/proc/self/mem").ok()?.write_all_at(&line, start).ok()
}
