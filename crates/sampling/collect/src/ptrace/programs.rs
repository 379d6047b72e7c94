//! Programs that must not run while they are traced.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};
use stallscope_evidence::Release;
use stallscope_process::tree::parent_of;
use stallscope_profile::linked_among;

use super::registers::{Registers, read_memory};
use super::request::{Call, Tid};

/// A leak check traces the program's own threads at its exit.
const SANITIZERS: [&str; 3] = ["__asan_init", "__lsan_init", "__hwasan_init"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Objection {
    /// It may want to trace any of the job's processes.
    Debugger,
    Other(Release),
}

/// C's function, and Go's two.
const PTRACE: [&str; 3] = ["ptrace", "syscall.ptrace1", "golang.org/x/sys/unix.ptrace"];

#[derive(Default)]
pub(super) struct Programs {
    /// By an executable's device, inode and time of change.
    known: HashMap<(u64, u64, i64, i64), Option<Objection>>,
    can_repeat_any_exec: OnceCell<bool>,
}

impl Programs {
    /// False if a setuid program on the PATH may not be read, as `sudo` on some systems. Neither may its arguments
    /// then, so its exec must be seen coming.
    pub fn can_repeat_any_exec(&self) -> bool {
        *self.can_repeat_any_exec.get_or_init(|| {
            let path = std::env::var_os("PATH").unwrap_or_default();
            let mut files = std::env::split_paths(&path).flat_map(fs::read_dir).flatten().flatten().map(|it| it.path());
            !files.any(|file| access(&file, AccessFlags::R_OK) == Err(Errno::EACCES) && grants_privileges(&file))
        })
    }

    /// Judges the program that a thread runs now.
    pub fn objection_to(&mut self, tid: Tid) -> Option<Objection> {
        let path = executable_of(tid);
        let Ok(file) = fs::metadata(&path) else { return Some(Objection::Other(Release::Protected)) };
        *self.known.entry((file.dev(), file.ino(), file.ctime(), file.ctime_nsec())).or_insert_with(|| {
            let wanted = [SANITIZERS, PTRACE].concat();
            let linked = File::open(&path).map(|file| linked_among(&file, &wanted)).unwrap_or_default();
            match () {
                () if grants_privileges(&path) => Some(Objection::Other(Release::Privileged)),
                // Sanitizers wrap `ptrace` without being debuggers.
                () if linked.iter().any(|name| SANITIZERS.contains(name)) => {
                    Some(Objection::Other(Release::UsesPtrace))
                }
                () => (!linked.is_empty()).then_some(Objection::Debugger),
            }
        })
    }
}

/// Whether it is a child of the process that started the tracer, and still runs the same file.
pub(super) fn is_our_fork(tid: Tid) -> bool {
    let origin = |tid: Tid| {
        let file = fs::metadata(executable_of(tid)).ok()?;
        Some((parent_of(tid.0)?, file.dev(), file.ino()))
    };
    origin(tid).is_some_and(|theirs| Some(theirs) == origin(Tid(std::process::id())))
}

/// Whether the call starts a setuid program or the like, which the kernel would run without its privileges.
pub(super) fn execs_privileged(tid: Tid, call: &Call) -> bool {
    call.number == libc::SYS_execve && grants_privileges(&path_at(tid, call.arguments[0]))
}

/// Whether the call is a sign that the job is about to trace one of its own threads.
pub(super) fn prepares_to_trace(call: &Call) -> bool {
    let [first, second, ..] = call.arguments;
    match call.number {
        libc::SYS_ptrace => true,
        libc::SYS_prctl => first as i32 == libc::PR_SET_PTRACER && second != 0,
        libc::SYS_clone => first & libc::CLONE_UNTRACED as u64 != 0,
        _ => false,
    }
}

/// The arguments that repeat the exec at which the thread has stopped, before any of the new program has run.
pub(super) fn same_exec(tid: Tid) -> Option<[u64; 4]> {
    let word = |bytes: &[u8]| bytes.first_chunk().copied().map(u64::from_ne_bytes);
    let vector = fs::read(format!("/proc/{}/auxv", tid.0)).ok()?;
    let name =
        vector.chunks_exact(16).find(|entry| word(entry) == Some(libc::AT_EXECFN)).and_then(|it| word(&it[8..]))?;
    // The stack starts with the count of arguments, then the arguments and the environment, each ending in a null.
    let start = Registers::read(tid)?.stack_pointer();
    let count = word(&read_memory(tid, start, 8))?;
    let identity = |path: PathBuf| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    (identity(path_at(tid, name))? == identity(executable_of(tid))?).then_some([
        name,
        start + 8,
        start + 8 * (count + 2),
        0,
    ])
}

fn executable_of(tid: Tid) -> PathBuf {
    format!("/proc/{}/exe", tid.0).into()
}

/// Where we find the file that the thread names with the string at `address`.
fn path_at(tid: Tid, address: u64) -> PathBuf {
    let bytes = read_memory(tid, address, libc::PATH_MAX as usize);
    let name = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    let start = format!("/proc/{}/{}/", tid.0, if name.starts_with(b"/") { "root" } else { "cwd" });
    OsStr::from_bytes(&[start.as_bytes(), name].concat()).into()
}

fn grants_privileges(path: &Path) -> bool {
    let has_capabilities = |path: CString| {
        // SAFETY: both strings end in a null, and with a size of 0 nothing is written.
        unsafe { libc::getxattr(path.as_ptr(), c"security.capability".as_ptr(), std::ptr::null_mut(), 0) > 0 }
    };
    fs::metadata(path).is_ok_and(|file| file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0)
        || CString::new(path.as_os_str().as_bytes()).is_ok_and(has_capabilities)
}
