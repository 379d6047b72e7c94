//! Words of memory that several processes share. Pages cost nothing until they are touched.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::{io, ptr, slice};

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};

pub struct SharedWords {
    start: *const AtomicU64,
    length: usize,
    /// Its maker keeps it open, for others to find.
    file: Option<File>,
}

// SAFETY: it owns its mapping, which is reached only as atomics.
unsafe impl Send for SharedWords {}
// SAFETY: as above.
unsafe impl Sync for SharedWords {}

impl SharedWords {
    /// Shorter if the limit on the size of files says so, since passing that would kill us.
    pub fn create(name: &str, words: usize) -> io::Result<Self> {
        let file = File::from(memfd_create(name, MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?);
        file.set_len(getrlimit(Resource::RLIMIT_FSIZE)?.0.min(8 * words as u64))?;
        // A file that shrinks gives SIGBUS to all who have mapped it.
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL))?;
        let mut shared = Self::map(&file)?;
        shared.file = Some(file);
        Ok(shared)
    }

    /// Where other processes of this user can open it. Nothing is left behind, however we end.
    pub fn path(&self) -> Option<PathBuf> {
        Some(fs::canonicalize("/proc/self").ok()?.join(format!("fd/{}", self.file.as_ref()?.as_raw_fd())))
    }

    /// In another PID namespace, or once its maker has ended, the path may lead to anything. A setuid
    /// program takes no orders from its caller.
    pub fn open(path: &Path, name: &str) -> Option<Self> {
        // SAFETY: getauxval has no preconditions.
        let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
        let is_meant = !is_privileged && fs::read_link(path).ok()? == OsStr::new(&format!("/memfd:{name} (deleted)"));
        Self::map(&is_meant.then(|| File::options().read(true).write(true).open(path))?.ok()?).ok()
    }

    fn map(file: &File) -> io::Result<Self> {
        let (length, protection) = (file.metadata()?.len() as usize / 8, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), 8 * length, protection, libc::MAP_SHARED, file.as_raw_fd(), 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: this only keeps the new mapping out of core dumps.
        unsafe { libc::madvise(start, 8 * length, libc::MADV_DONTDUMP) };
        Ok(Self { start: start.cast(), length, file: None })
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned and lives as long as `self`, and atomics may change at any time.
        unsafe { slice::from_raw_parts(self.start, self.length) }
    }
}

impl Drop for SharedWords {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and no reference into it outlives `self`.
        unsafe { libc::munmap(self.start.cast_mut().cast(), 8 * self.length) };
    }
}
