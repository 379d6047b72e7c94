//! Finds tracepoints by name or pattern.

use std::fs;
use std::path::{Path, PathBuf};

use glob::Pattern;
use stallscope_catalog::suggestion;
use stallscope_machine::entry_names;

use crate::error::Fault;
use crate::syntax::Word;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TracefsGap {
    Unmounted,
    Unreadable,
}

/// Gives tracefs's `events` folder. It is only called for a list that has a tracepoint.
pub type FindTracefs = fn() -> Result<PathBuf, TracefsGap>;

pub(crate) fn pattern(word: &Word) -> Result<Pattern, Fault> {
    Pattern::new(word.text).or_else(|error| Fault::at(&word.span, format!("not a pattern: {}", error.msg)))
}

/// The full names and numbers of those that match.
pub(crate) fn find(folder: &Path, subsystem: &Word, name: &Word) -> Result<Vec<(String, u64)>, Fault> {
    let (subsystems, names) = (pattern(subsystem)?, pattern(name)?);
    let all = entry_names(folder);
    let candidates: Vec<(&String, String)> = (all.iter().filter(|known| subsystems.matches(known)))
        .flat_map(|known| entry_names(&folder.join(known)).into_iter().map(move |name| (known, name)))
        .collect();
    let numbered = |(subsystem, name): &(&String, String)| {
        let number = fs::read_to_string(folder.join(subsystem).join(name).join("id")).ok()?.trim().parse().ok()?;
        Some((format!("{subsystem}:{name}"), number))
    };
    let found: Vec<_> = candidates.iter().filter(|(_, name)| names.matches(name)).filter_map(numbered).collect();
    if !found.is_empty() {
        return Ok(found);
    }
    let (word, what, known) = match candidates.is_empty() {
        true => (
            subsystem,
            "event or group of tracepoints",
            all.iter().cloned().chain(crate::generic::all_names()).collect(),
        ),
        false => (name, "tracepoint", candidates.into_iter().map(|(_, name)| name).collect::<Vec<_>>()),
    };
    let advice = suggestion(word.text, known).unwrap_or("/sys/kernel/tracing/available_events lists them".into());
    Fault::at(&word.span, format!("this kernel has no {what} `{}`; {advice}", word.text))
}
