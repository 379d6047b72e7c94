//! A mistake in an event list, with the spot.

use std::fmt;
use std::ops::Range;

use stallscope_catalog::StoreError;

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

/// Two lines: the text around a spot, and marks under it.
pub fn marked(text: &str, Span { start, end }: Span) -> String {
    let before = text[..start].chars().count();
    let marked = text[start..end].chars().count().clamp(1, LONGEST_NAME);
    let skipped = before.saturating_sub(CONTEXT);
    let shown = text.chars().skip(skipped).take(before - skipped + marked + CONTEXT);
    let shown: String = shown.map(|character| if character.is_control() { ' ' } else { character }).collect();
    format!("  {shown}\n  {}{}", " ".repeat(before - skipped), "^".repeat(marked))
}

/// The message's further lines follow the spot.
impl fmt::Display for EventError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut lines = self.fault.message.lines();
        write!(out, "{}\n{}", lines.next().unwrap_or_default(), marked(&self.list, self.fault.span.clone()))?;
        lines.try_for_each(|line| write!(out, "\n{line}"))
    }
}

impl std::error::Error for EventError {}

pub(crate) fn at<T>(span: &Span, outcome: Result<T, StoreError>) -> Result<T, Fault> {
    outcome.or_else(|error| Fault::at(span, error.to_string()))
}
