//! Our file descriptors: their limit, and those that the caller handed us.

use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, RawFd};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// The soft limit, raised to the hard one until this is dropped. Fork first: a command keeps its own.
pub struct DescriptorLimit {
    pub limit: u64,
    original: (u64, u64),
}

impl DescriptorLimit {
    pub fn raise() -> Self {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((1024, 1024));
        Self { limit: setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard), original: (soft, hard) }
    }
}

impl Drop for DescriptorLimit {
    fn drop(&mut self) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, self.original.0, self.original.1);
    }
}

/// Fails if fewer than `count` more can be opened.
pub fn check_spare(count: usize) -> io::Result<()> {
    (0..count).map(|_| File::open("/proc")).collect::<io::Result<Vec<File>>>().map(drop)
}

pub fn inherited_for_writing(number: RawFd) -> io::Result<File> {
    inherited(number, libc::O_RDONLY, "writing")
}

pub fn inherited_for_reading(number: RawFd) -> io::Result<File> {
    inherited(number, libc::O_WRONLY, "reading")
}

/// A copy, so that the command inherits the original as it would without us.
fn inherited(number: RawFd, wrong_mode: i32, purpose: &str) -> io::Result<File> {
    // SAFETY: these requests take no pointer, and fail for a number that is not open.
    let (flags, copy) =
        unsafe { (libc::fcntl(number, libc::F_GETFL), libc::fcntl(number, libc::F_DUPFD_CLOEXEC, number)) };
    // SAFETY: the kernel just returned this descriptor, and nothing else holds it.
    let file = (copy >= 0).then(|| unsafe { File::from_raw_fd(copy) });
    let file = file.filter(|_| flags & libc::O_ACCMODE != wrong_mode);
    file.ok_or_else(|| io::Error::other(format!("descriptor {number} is not open for {purpose}")))
}
