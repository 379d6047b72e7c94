//! Gathers a log's lines into runs, and sums each over its intervals and CPUs.

use std::collections::{BTreeMap, HashMap};

use stallscope_catalog::CpuId;

use crate::columns::Header;
use crate::line::Line;
use crate::number::{self, Kind, plain};
use crate::{LogError, columns, machine, prefixes, text, unread};

const TITLE: &str = "Performance counter stats for ";
pub(crate) const MOST_EVENTS: usize = 10_000;

#[derive(Default)]
pub(crate) struct Run {
    pub title: Option<String>,
    /// What it is of, where it has no title: the end of the command line that was pasted above it, or its region.
    pub prompt: Option<String>,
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

#[derive(Default)]
pub(crate) struct Log {
    pub tool: &'static str,
    pub runs: Vec<Run>,
    /// The events that `name=` stands for, where a command line was pasted too.
    pub aliases: HashMap<String, String>,
    /// Where the log names it.
    pub cpu: Option<CpuId>,
    /// What the memory controllers moved, in GB/s, where the tool worked that out.
    pub bandwidth: Option<f64>,
    pub notes: Vec<String>,
}

pub(crate) fn parse(whole: &str) -> Result<Log, LogError> {
    let decimal_mark =
        |line: &str| line.split_once(" seconds ")?.0.chars().rfind(|character| ".,".contains(*character));
    let (mark, has_titles) = (whole.lines().find_map(decimal_mark), whole.contains(TITLE));
    let (mut runs, mut aliases, mut header, mut is_inside) = (vec![Run::default()], HashMap::new(), None, !has_titles);
    let mut unread = Vec::new();
    for (number, text) in prefixes::lines(whole, &[TITLE]) {
        let (text, fail) = (&*text, |problem| LogError::Line { line: number, problem });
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
        let row = header.as_ref().and_then(|header| columns::row(text, header));
        let line = match row {
            Some(row) if !row.shares.is_empty() => Some(row),
            _ => {
                let line = machine::json(text).or_else(|| machine::csv(text)).transpose().map_err(fail)?;
                line.or_else(|| row.inspect(|_| unread.push(number)))
            }
        };
        let line = match line {
            Some(line) => line,
            None if Header::of(text).is_some() => {
                header = Header::of(text);
                continue;
            }
            None => match text::parse(text, mark) {
                Ok(line) if is_inside || line.time.is_some() => line,
                Err(problem) if is_inside => return Err(fail(problem)),
                Ok(line) if line.count.is_some() => continue,
                _ => Line::default(),
            },
        };
        let is_empty = line.count.is_none() && line.shares.is_empty() && unread.last() != Some(&number);
        unread.extend((is_empty && unread::is_damaged_row(text, is_inside && has_titles)).then_some(number));
        run.take(line, text);
        if run.counts.len() > MOST_EVENTS {
            return Err(fail(format!("a run may have {MOST_EVENTS} events")));
        }
    }
    runs.iter_mut().for_each(|run| run.counts.retain(|_, total| total.rows > 0.0));
    runs.retain(|run| !run.counts.is_empty() || !run.shares.is_empty() || run.title.is_some() && run.elapsed.is_some());
    match (runs.is_empty(), unread.first()) {
        (true, Some(&line)) if header.is_some() => {
            Err(LogError::Line { line, problem: "its values do not match the names above them".into() })
        }
        (true, _) => Err(LogError::NoCounts),
        (false, _) => {
            Ok(Log { tool: "perf stat", runs, aliases, notes: Vec::from_iter(unread::note(&unread)), ..Log::default() })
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

    /// `core` is empty unless the CPU is hybrid. Several values of one name are averaged.
    pub fn add_share(&mut self, core: &str, name: String, share: f64) {
        let (sum, number) = self.shares.entry((core.into(), name)).or_default();
        (*sum, *number) = (*sum + share, *number + 1.0);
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
            self.add_share(&self.core.clone(), name, share);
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
