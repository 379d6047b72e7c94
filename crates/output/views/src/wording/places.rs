//! The names of places, commands and threads.

use std::path::Path;

use indexmap::IndexSet;
use stallscope_evidence::{Location, Thread, Wait};
use stallscope_verdict::{Place, Stuck};

use crate::lines::clipped;
use crate::printable;

const LONGEST_COMMAND: usize = 60;

/// Leaves out the folder of the program. Of a long line it keeps the words that look like files, which tell the steps of a
/// build apart.
pub(crate) fn command(line: &str) -> String {
    let last_part =
        |word: &'_ str| if word.starts_with('/') { word.rsplit('/').next().unwrap_or(word) } else { word }.to_owned();
    let (program, rest) = line.split_once(' ').unwrap_or((line, ""));
    let is_file = |word: &&str| {
        let extension = Path::new(word).extension().and_then(|it| it.to_str()).unwrap_or_default();
        !word.starts_with('-')
            && extension.starts_with(char::is_alphabetic)
            && extension.chars().all(char::is_alphanumeric)
    };
    let (program, files) =
        (last_part(program), IndexSet::<_>::from_iter(rest.split(' ').filter(is_file).map(last_part)));
    let is_long = program.chars().chain(rest.chars()).count() >= LONGEST_COMMAND && !files.is_empty();
    let rest = if is_long { format!("… {}", Vec::from_iter(files).join(" ")) } else { rest.into() };
    // A process may end before its name can be read.
    let program = if line.is_empty() { "(unnamed)".into() } else { program };
    clipped(&printable(format!("{program} {rest}").trim_end()), LONGEST_COMMAND)
}

pub(crate) fn name(Place { location, goes_by_command, processes, .. }: &Place) -> String {
    match (location.command.as_deref().filter(|_| *goes_by_command), processes) {
        (None, _) => location.to_string(),
        (Some(line), ..=1) => command(line),
        (Some(line), _) => format!("{} and {} more", clipped(&command(line), LONGEST_COMMAND * 3 / 4), processes - 1),
    }
}

/// Code that has no name goes by the command that runs it.
pub(crate) fn of_code(location: &Location, call: Option<&str>) -> String {
    let place = location
        .command
        .as_deref()
        .filter(|_| location.file.is_none())
        .map_or_else(|| location.to_string(), |it| format!("`{}`", command(it)));
    place + &call.map(|call| format!(" (in {call})")).unwrap_or_default()
}

pub(crate) fn deadlock(all: &[Stuck]) -> String {
    let name = |thread: &Thread| format!("{} ({})", printable(&thread.name), thread.tid);
    let each = all.iter().map(|Stuck { thread, wait, location, awaits }| {
        let place = location.as_ref().map(|location| format!(" at {location}")).unwrap_or_default();
        let what = match (wait, awaits.as_ref().map(name)) {
            (Wait::Lock, _) if awaits.as_ref() == Some(thread) => "a lock that it holds itself".into(),
            (Wait::Lock, Some(other)) => format!("a lock that {other} holds"),
            (Wait::Lock, None) => "a lock".into(),
            (Wait::Join | Wait::Child, Some(other)) => format!("{other} to end"),
            (Wait::Pipe, Some(other)) => format!("{other} at a pipe"),
            (_, Some(other)) => format!("{other} at a socket"),
            (_, None) => "another thread".into(),
        };
        format!("{} waits{place} for {what}.", name(thread))
    });
    Vec::from_iter(each).join(" ")
}
