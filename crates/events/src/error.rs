//! A mistake in an event list, with the spot.

use std::fmt;
use std::ops::Range;

/// How much of the list is shown on each side of the spot.
const CONTEXT: usize = 40;
const LONGEST_NAME: usize = 100;

pub(crate) type Span = Range<usize>;

#[derive(Debug, PartialEq)]
pub(crate) struct Fault {
    pub span: Span,
    pub message: String,
}

#[derive(Debug)]
pub struct EventError {
    pub(crate) list: String,
    pub(crate) fault: Fault,
}

impl Fault {
    pub fn at<T>(span: &Span, message: impl Into<String>) -> Result<T, Self> {
        Err(Self { span: span.clone(), message: message.into() })
    }
}

/// Words to end a message with, if one of `known` is close to `typed`.
pub(crate) fn suggestion(typed: &str, known: impl IntoIterator<Item = String>) -> Option<String> {
    let plain = |name: &str| name.to_lowercase().replace('_', "-");
    let typed = Some(plain(typed)).filter(|typed| typed.len() <= LONGEST_NAME)?;
    let scored = known.into_iter().map(|name| (strsim::normalized_damerau_levenshtein(&typed, &plain(&name)), name));
    let (_, best) = scored.filter(|(score, _)| *score >= 0.55).min_by(|a, b| b.0.total_cmp(&a.0))?;
    Some(format!("did you mean `{best}`?"))
}

impl fmt::Display for EventError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Span { start, end } = self.fault.span;
        let before = self.list[..start].chars().count();
        let marked = self.list[start..end].chars().count().clamp(1, LONGEST_NAME);
        let skipped = before.saturating_sub(CONTEXT);
        let shown = self.list.chars().skip(skipped).take(before - skipped + marked + CONTEXT);
        let shown: String = shown.map(|character| if character.is_control() { ' ' } else { character }).collect();
        write!(out, "{}\n  {shown}\n  {}{}", self.fault.message, " ".repeat(before - skipped), "^".repeat(marked))
    }
}

impl std::error::Error for EventError {}
