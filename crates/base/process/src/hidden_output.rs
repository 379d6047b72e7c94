//! Reads what a command prints: its lines of progress, and its last words in case it fails.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use regex_lite::Regex;

const LONGEST_LINE: usize = 1024;
/// At a time, so that a command that never stops printing cannot keep us from the clock.
const MOST_READS: usize = 16;

pub struct Output {
    /// None once every writer has closed it.
    source: Option<File>,
    pattern: Option<Regex>,
    line: Vec<u8>,
    last_line: Vec<u8>,
    pub marks: Option<Marks>,
}

/// The lines that matched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Marks {
    pub first_ns: u64,
    pub last_ns: u64,
    /// Those that came after the first, and not together with it.
    pub later: u64,
}

impl Output {
    /// Also returns the command's three streams. Programs hold lines back from a pipe, so progress takes a terminal.
    pub fn open(pattern: Option<Regex>) -> io::Result<(Self, [OwnedFd; 3])> {
        let nothing = OwnedFd::from(File::options().read(true).write(true).open("/dev/null")?);
        let (source, errors) = match pattern {
            Some(_) => nix::pty::openpty(None, None).map(|pair| (pair.master, pair.slave))?,
            None => nix::unistd::pipe()?,
        };
        [&source, &errors].iter().try_for_each(|end| fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).map(drop))?;
        fcntl(&source, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let out = if pattern.is_some() { errors.try_clone()? } else { nothing.try_clone()? };
        let output =
            Self { source: Some(source.into()), pattern, line: Vec::new(), last_line: Vec::new(), marks: None };
        Ok((output, [nothing, out, errors]))
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.source.as_ref().map(File::as_fd)
    }

    pub fn drain(&mut self, now_ns: u64) {
        let mut buffer = [0; 16 << 10];
        for _ in 0..MOST_READS {
            match self.source.as_mut().map(|source| source.read(&mut buffer)) {
                Some(Ok(length @ 1..)) => self.take(&buffer[..length], now_ns),
                Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => return,
                _ => return self.source = None,
            }
        }
    }

    fn take(&mut self, bytes: &[u8], now_ns: u64) {
        // A progress bar ends its lines with a carriage return alone.
        let is_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        for piece in bytes.split_inclusive(is_end) {
            self.line.extend(piece.iter().filter(|byte| !is_end(byte)).take(LONGEST_LINE - self.line.len()));
            if piece.last().is_some_and(is_end) && !self.line.is_empty() {
                if self.pattern.as_ref().is_some_and(|it| it.is_match(&String::from_utf8_lossy(&self.line))) {
                    let marks = self.marks.get_or_insert(Marks { first_ns: now_ns, last_ns: now_ns, later: 0 });
                    (marks.last_ns, marks.later) = (now_ns, marks.later + u64::from(now_ns > marks.first_ns));
                }
                std::mem::swap(&mut self.line, &mut self.last_line);
                self.line.clear();
            }
        }
    }

    pub fn last_words(&self) -> String {
        String::from_utf8_lossy(if self.line.is_empty() { &self.last_line } else { &self.line }).trim().into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn lines_count_however_they_end_or_arrive(end in "\n|\r\n|\r", cut in 1..20usize) {
            let mut output = Output { source: None, pattern: Regex::new("^step \\d$").ok(), line: Vec::new(), last_line: Vec::new(), marks: None };
            let rest = ["step 2", "a step 3", "step 4", "done", ""].join(&end);
            output.take(format!("step 1{end}").as_bytes(), 5);
            rest.as_bytes().chunks(cut).for_each(|chunk| output.take(chunk, 9));
            prop_assert_eq!((output.marks, output.last_words()), (Some(Marks { first_ns: 5, last_ns: 9, later: 2 }), "done".into()));
        }
    }
}
