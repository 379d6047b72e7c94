//! Writes to standard output and standard error.

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result};
use stallscope_process::Patient;
use stallscope_views::printable;

pub fn print(text: &str, to_stderr: bool) -> Result<()> {
    let choice = if to_stderr { AutoStream::choice(&io::stderr()) } else { AutoStream::choice(&io::stdout()) };
    let text = if choice == ColorChoice::Never { &anstream::adapter::strip_str(text).to_string() } else { text };
    let (errors, out) = (&mut Patient::new(io::stderr()), &mut Patient::new(io::stdout()));
    unless_closed(if to_stderr { errors.write_all(text.as_bytes()) } else { out.write_all(text.as_bytes()) })
}

/// What cannot be said is no reason to stop.
pub fn tell(sentences: &[String]) {
    let _ = print(&String::from_iter(sentences.iter().map(|text| format!("stallscope: {}\n", printable(text)))), true);
}

pub(super) fn unless_closed(printed: io::Result<()>) -> Result<()> {
    match printed {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot print the answer; write it elsewhere with -o"),
    }
}
