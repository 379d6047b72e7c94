//! perf's protocol for switching counting on and off from another program.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use stallscope_process::Error;
use stallscope_process::descriptors::{inherited_for_reading, inherited_for_writing};

/// perf sends the terminator too, and its clients read five bytes.
const ACKNOWLEDGEMENT: &[u8] = b"ack\n\0";
const LONGEST_COMMAND: usize = 64;

pub struct Control {
    commands: File,
    replies: Option<File>,
}

pub(super) enum Command {
    Switch(bool),
    Ping,
    Unknown(String),
    /// The other side has gone.
    End,
}

impl Control {
    /// From `fd:CTL[,ACK]` or `fifo:CTL[,ACK]`.
    pub fn open(text: &str) -> Result<Self, Error> {
        let malformed = || io::Error::other("expected fd:CTL[,ACK] or fifo:CTL[,ACK]");
        let open = |name: &str, inherited: fn(i32) -> io::Result<File>| match text.split_once(':') {
            Some(("fd", _)) => inherited(name.parse().map_err(|_| malformed())?),
            Some(("fifo", _)) => fifo(name),
            _ => Err(malformed()),
        };
        let names = text.split_once(':').map_or(text, |(_, names)| names);
        let (commands, replies) = names.split_once(',').map_or((names, None), |(first, second)| (first, Some(second)));
        let both = open(commands, inherited_for_reading).and_then(|commands| {
            Ok(Self { commands, replies: replies.map(|name| open(name, inherited_for_writing)).transpose()? })
        });
        both.map_err(|error| Error::Impossible(format!("cannot use --control {text}: {error}")))
    }

    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.commands.as_fd()
    }

    /// Never waits. A command ends with a newline, a NUL, or the end of what was written.
    pub(super) fn next(&self) -> Option<Command> {
        let mut text = Vec::new();
        while text.len() < LONGEST_COMMAND && is_ready(&self.commands, PollFlags::POLLIN) {
            let mut byte = [0];
            match ((&self.commands).read(&mut byte), byte) {
                (Ok(1), [b'\n' | 0]) => break,
                (Ok(1), [byte]) => text.push(byte),
                _ if text.is_empty() => return Some(Command::End),
                _ => break,
            }
        }
        Some(match String::from_utf8_lossy(&text).trim() {
            "" => return None,
            "enable" => Command::Switch(true),
            "disable" => Command::Switch(false),
            "ping" => Command::Ping,
            other => Command::Unknown(other.to_owned()),
        })
    }

    /// A client that reads no replies must not stop the counting.
    pub(super) fn acknowledge(&self) {
        if let Some(mut replies) = self.replies.as_ref().filter(|replies| is_ready(replies, PollFlags::POLLOUT)) {
            let _ = replies.write_all(ACKNOWLEDGEMENT);
        }
    }
}

fn is_ready(file: &File, flags: PollFlags) -> bool {
    poll(&mut [PollFd::new(file.as_fd(), flags)], PollTimeout::ZERO) == Ok(1)
}

/// Opened both ways, it neither blocks now nor ends when a client leaves.
fn fifo(path: &str) -> io::Result<File> {
    let file = OpenOptions::new().read(true).write(true).open(path).ok();
    let file = file.filter(|file| file.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo()));
    file.ok_or_else(|| {
        let word = stallscope_process::shell_word(path.as_ref());
        io::Error::other(format!("{path} is not a FIFO that can be opened; make one with `mkfifo {word}`"))
    })
}
