//! The reasons and doubts of a report: each said once, with the events that it is about.

use std::collections::HashSet;

use stallscope_event_syntax::{Event, Pool};
use stallscope_readings::{Note, Reason, Row, Table, Value};

use crate::lines::wrapped;
use crate::printable;

const MOST_NAMES: usize = 8;

pub struct Remarks<'a> {
    events: &'a [Event],
    seen: HashSet<Note>,
    unsaid: Vec<Note>,
}

impl<'a> Remarks<'a> {
    pub fn new(events: &'a [Event]) -> Self {
        Self { events, seen: HashSet::new(), unsaid: Vec::new() }
    }

    pub fn add(&mut self, note: Note) {
        self.unsaid.extend(self.seen.insert(note.clone()).then_some(note));
    }

    pub fn add_all_of(&mut self, table: &Table) {
        for row in &table.rows {
            self.about(row).into_iter().for_each(|text| self.add(Note::on(row.event, text)));
        }
        table.notes.iter().for_each(|note| self.add(note.clone()));
    }

    fn about(&self, Row { event, count, .. }: &Row) -> Option<String> {
        let text = match &count.value {
            Value::Missing(reason) => {
                return (reason.is_failure() && *reason != Reason::Throttled).then(|| reason.to_string());
            }
            Value::Estimated(_)
                if self.events[*event].pool() == Pool::Software && self.events[*event].group.is_none() =>
            {
                "estimated from the share of the CPU time shown; threads that ended between looks had the rest."
            }
            Value::Estimated(_) if count.is_thin() => {
                "multiplexed, and counted too briefly to trust. Run for longer, count fewer events, or use --exact."
            }
            Value::Estimated(_) => "multiplexed, and scaled up from the share of the time shown. --exact avoids that.",
            _ => return None,
        };
        Some(text.into())
    }

    /// What has not been said yet, each line starting with `prefix`.
    pub fn take(&mut self, prefix: &str) -> String {
        let (mut out, indent) = (String::new(), format!("{prefix}  "));
        for text in self.take_sentences() {
            // A command stays on one line, so that it can be pasted.
            let (text, fix) = text.split_once(" Fix: ").map_or((&*text, None), |(text, fix)| (text, Some(fix)));
            out += &wrapped(text, prefix, &indent);
            out.extend(fix.map(|fix| format!("{indent}Fix: {}\n", printable(fix))));
        }
        out
    }

    pub fn take_sentences(&mut self) -> Vec<String> {
        let mut out = Vec::new();
        while let Some(text) = self.unsaid.first().map(|note| note.text.clone()) {
            let events = self.unsaid.extract_if(.., |note| note.text == text).filter_map(|note| note.event);
            let mut seen = HashSet::new();
            let names: Vec<&str> =
                events.map(|event| &*self.events[event].name).filter(|name| seen.insert(*name)).collect();
            let subject = match names.len() {
                0 => String::new(),
                1..=MOST_NAMES => format!("{}: ", names.join(", ")),
                count => format!("{} and {} more: ", names[..MOST_NAMES / 2].join(", "), count - MOST_NAMES / 2),
            };
            out.push(subject + &text);
        }
        out
    }
}
