//! Writes to pipes and terminals for as long as their reader takes, unless we are asked to end.
//!
//! Our signals are blocked, so a plain write to a stalled reader would leave SIGKILL as the only way out.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::stat::{SFlag, fstat};

use super::is_request_to_end_pending;
use crate::clock::GRACE;

pub struct Patient<F> {
    file: F,
    /// A plain file never keeps a writer waiting.
    can_stall: bool,
}

impl<F: AsFd> Patient<F> {
    pub fn new(file: F) -> Self {
        let is_plain = fstat(&file).is_ok_and(|status| status.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFREG.bits());
        Self { file, can_stall: !is_plain }
    }
}

impl<F: AsFd> Write for Patient<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut room = [PollFd::new(self.file.as_fd(), PollFlags::POLLOUT)];
        while self.can_stall && ppoll(&mut room, Some(GRACE.into()), None)? == 0 {
            give_up_if_asked()?;
        }
        // A pipe that has any room takes this much without blocking.
        let most = if self.can_stall { libc::PIPE_BUF } else { usize::MAX };
        match nix::unistd::write(&self.file, &bytes[..bytes.len().min(most)]) {
            Err(nix::Error::EAGAIN) => Err(io::ErrorKind::Interrupted.into()),
            written => Ok(written?),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Opens a device or a named pipe for writing. A pipe opens only once it has a reader.
pub fn open_patiently(path: &Path) -> io::Result<File> {
    const PAUSE: Duration = Duration::from_millis(20);
    let (is_pipe, mut waited) = (path.metadata()?.file_type().is_fifo(), Duration::ZERO);
    loop {
        match File::options().write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path) {
            Err(error) if is_pipe && error.raw_os_error() == Some(libc::ENXIO) => std::thread::sleep(PAUSE),
            opened => return opened,
        }
        waited += PAUSE;
        if waited >= GRACE {
            give_up_if_asked()?;
        }
    }
}

/// A request that was already read has ended the watch, and asks for the very report that is being written.
fn give_up_if_asked() -> io::Result<()> {
    if is_request_to_end_pending() {
        Err(io::Error::other("nothing reads it, and a signal asked us to end"))
    } else {
        Ok(())
    }
}
