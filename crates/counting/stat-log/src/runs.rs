//! Gathers a log's lines into runs, and sums each over its intervals and CPUs.

use std::collections::{BTreeMap, HashMap};

use crate::line::Line;
use crate::number::{self, Kind, plain};
use crate::{LogError, machine, text};

const TITLE: &str = "Performance counter stats for ";
/// perf's longest are the lists of events that people paste with them.
const LONGEST_LINE: usize = 64 << 10;
const MOST_EVENTS: usize = 10_000;

#[derive(Default)]
pub(crate) struct Run {
    pub title: Option<String>,
    /// The end of the command line that was pasted above it.
    prompt: Option<String>,
    pub cpus_utilized: Option<f64>,
    /// By name, and by which of that name's rows in a place it is, since an event can be in several groups.
    pub counts: BTreeMap<(String, usize), Total>,
    /// By type of core and name: the sum of the printed shares, and their number.
    pub shares: BTreeMap<(String, String), (f64, f64)>,
    pub elapsed: Option<f64>,
    pub user: Option<f64>,
    pub system: Option<f64>,
    pub is_by_cpu: bool,
    time: Option<f64>,
    rows_seen: HashMap<(String, String), usize>,
    core: String,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Total {
    pub value: f64,
    /// The part of the value that was counted and not extrapolated.
    pub counted: f64,
    /// Its rows with a value, and those that waited for a counter in vain.
    pub rows: f64,
    pub starved_rows: f64,
}

impl Total {
    /// The other events have the rows that this one missed.
    pub fn whole(&self) -> Self {
        Self { value: self.value * (self.rows + self.starved_rows) / self.rows.max(1.0), ..*self }
    }
}

pub(crate) struct Log {
    pub runs: Vec<Run>,
    /// The events that `name=` stands for, where a command line was pasted too.
    pub aliases: HashMap<String, String>,
    /// The numbers of lines that look like rows of CSV, and could not be read.
    pub unread: Vec<usize>,
}

pub(crate) fn parse(whole: &str) -> Result<Log, LogError> {
    let lines = || whole.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')).enumerate();
    let decimal_mark =
        |line: &str| line.split_once(" seconds ")?.0.chars().rfind(|character| ".,".contains(*character));
    let (mark, has_titles) = (lines().find_map(|(_, line)| decimal_mark(line)), whole.contains(TITLE));
    let (mut runs, mut aliases, mut header, mut is_inside) = (vec![Run::default()], HashMap::new(), None, !has_titles);
    let mut unread = Vec::new();
    for (index, text) in lines().filter(|(_, line)| !line.trim().is_empty() && line.len() <= LONGEST_LINE) {
        let fail = |problem| LogError::Line { line: index + 1, problem };
        let plain = without_colours(text);
        let text = without_prefixes(&plain);
        aliases.extend(named_events(text));
        let title = text.split_once(TITLE).map(|(_, title)| title.trim_end().trim_end_matches(':').to_owned());
        let is_prompt = title.is_none()
            && text
                .split_whitespace()
                .zip(text.split_whitespace().skip(1))
                .any(|(first, second)| first.ends_with("perf") && second == "stat");
        if title.is_some() || is_prompt || text.starts_with("# started on") {
            is_inside |= title.is_some();
            // After intervals, a title is that of their summary.
            let goes_on = |run: &Run| {
                run.title.is_none()
                    && (run.counts.is_empty() && run.shares.is_empty() || title.is_some() && run.time.is_some())
            };
            let earlier = runs.pop_if(|run| goes_on(run)).unwrap_or_default();
            let command =
                text.rsplit_once(" -- ").map_or(text.split_whitespace().last(), |(_, command)| Some(command.trim()));
            runs.push(Run {
                title,
                prompt: command.filter(|_| is_prompt).map(String::from).or(earlier.prompt.clone()),
                ..earlier
            });
            continue;
        }
        let run = runs.last_mut().expect("there is a run from the start");
        if let Some(ends_counts) = run.take_seconds(text, mark).map_err(fail)? {
            // What follows is the program's own output, or a prompt.
            is_inside &= !(ends_counts && has_titles);
            continue;
        }
        let line = machine::json(text).or_else(|| machine::csv(text)).transpose().map_err(fail)?;
        let line = match line.or_else(|| text::metric_row(text, header.as_deref()?)) {
            Some(line) => line,
            None if text::metric_header(text).is_some() => {
                header = text::metric_header(text);
                continue;
            }
            None => match text::parse(text, mark) {
                Ok(line) if is_inside || line.time.is_some() => line,
                Err(problem) if is_inside => return Err(fail(problem)),
                _ => continue,
            },
        };
        let is_like_csv =
            [',', ';', '\t'].iter().any(|separator| text.matches(*separator).count() >= 6) && text.contains("100");
        unread.extend(
            (line.count.is_none() && line.shares.is_empty() && is_like_csv && !text.contains("perf "))
                .then_some(index + 1),
        );
        run.take(line, text);
        if run.counts.len() > MOST_EVENTS {
            return Err(fail(format!("a run may have {MOST_EVENTS} events")));
        }
    }
    runs.iter_mut().for_each(|run| run.counts.retain(|_, total| total.rows > 0.0));
    runs.retain(|run| !run.counts.is_empty() || !run.shares.is_empty() || run.title.is_some() && run.elapsed.is_some());
    if runs.is_empty() { Err(LogError::NoCounts) } else { Ok(Log { runs, aliases, unread }) }
}

fn without_colours(text: &str) -> String {
    let mut parts = text.split("\u{1b}[");
    let first = parts.next().unwrap_or_default();
    [first].into_iter().chain(parts.map(|part| part.split_once('m').map_or(part, |(_, rest)| rest))).collect()
}

/// Those of a quoted mail, a CI log or a job of several ranks: `> `, `2025-01-31T10:00:00Z `, `[node1] `.
fn without_prefixes(mut text: &str) -> &str {
    let is_stamp = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_digit())
            && (word.matches(':').count() == 2 || word.matches('-').count() == 2)
    };
    let is_prefix = |word: &str| {
        word.starts_with('[') && word.contains(']') && !word.contains('%')
            || is_stamp(word)
                && word.chars().all(|character| character.is_ascii_digit() || "-+:.TZ".contains(character))
    };
    loop {
        text = text.trim_start_matches('>');
        match text.trim_start_matches(' ').split_once(' ').or(Some((text, ""))) {
            Some((word, rest)) if is_prefix(word) || word.starts_with('>') => text = rest,
            _ => return text,
        }
    }
}

fn named_events(text: &str) -> Vec<(String, String)> {
    let pieces = Vec::from_iter(text.split('/').take(if text.contains("name=") { usize::MAX } else { 0 }));
    let named = pieces.windows(2).filter_map(|pair| {
        let name = pair[1].split(',').find_map(|term| term.strip_prefix("name="))?.trim_matches(['\'', '"', '\\']);
        let pmu = pair[0].rsplit(|character: char| !character.is_alphanumeric() && character != '_').next()?;
        let terms = Vec::from_iter(pair[1].split(',').filter(|term| !term.starts_with("name="))).join(",");
        Some((name.to_owned(), format!("{pmu}/{terms}/")))
    });
    named.collect()
}

impl Run {
    pub fn subject(&self) -> Option<&String> {
        self.title.as_ref().or(self.prompt.as_ref())
    }

    /// None if it is no line of seconds. Else whether it is the one that follows the counts.
    fn take_seconds(&mut self, text: &str, mark: Option<char>) -> Result<Option<bool>, String> {
        let Some((value, what)) = text.split_once(" seconds ") else { return Ok(None) };
        let value = value.split("+-").next().unwrap_or_default().trim();
        let field = match what.split_whitespace().next() {
            _ if plain(value).is_none() && !number::looks_like_number(value) => return Ok(None),
            Some("time") => &mut self.elapsed,
            Some("user") => &mut self.user,
            Some("sys") => &mut self.system,
            _ => return Ok(None),
        };
        *field = Some(number::parse(value, Kind::Fractional(mark))?);
        Ok(Some(what.starts_with("time")))
    }

    fn take(&mut self, line: Line, text: &str) {
        if let Some(core) = ["cpu_core", "cpu_atom"].into_iter().find(|core| text.contains(core)) {
            self.core = core.into();
        }
        // After intervals, a row without a time is their total.
        if line.is_summary || line.time.is_none() && self.time.is_some() && line.count.is_some() {
            return;
        } else if line.time.is_some() && line.time != self.time {
            (self.time, self.elapsed) = (line.time, line.time);
            self.rows_seen.clear();
        }
        for (name, share) in line.shares {
            let (sum, number) = self.shares.entry((self.core.clone(), name)).or_default();
            (*sum, *number) = (*sum + share, *number + 1.0);
        }
        let Some(count) = line.count else { return };
        self.is_by_cpu |= ["CPU", "S", "N"]
            .iter()
            .any(|start| line.place.strip_prefix(start).is_some_and(|rest| rest.starts_with(char::is_numeric)));
        self.cpus_utilized =
            line.cpus_utilized.filter(|_| line.place.is_empty() && line.time.is_none()).or(self.cpus_utilized);
        let seen = self.rows_seen.entry((line.place, count.event.clone())).or_default();
        *seen += 1;
        let total = self.counts.entry((count.event, *seen)).or_default();
        match count.value {
            Some(value) => {
                (total.value, total.counted, total.rows) =
                    (total.value + value, total.counted + value * count.coverage, total.rows + 1.0)
            }
            None => total.starved_rows += f64::from(count.coverage == 0.0),
        }
    }
}
