//! likwid-perfctr's tables, drawn or as CSV. They have a column for each hardware thread, and then one of sums.

use stallscope_catalog::{CpuId, Model};

use crate::line::cells;
use crate::number::{self, Kind};
use crate::runs::{Log, MOST_EVENTS, Run, Total};
use crate::{LogError, unread};

/// Its own names for the generic events. Its other names are the vendors', with underscores for dots.
const EVENTS: [(&str, &[&str]); 5] = [
    ("cycles", &["CPU_CLK_UNHALTED_CORE", "CPU_CLOCKS_UNHALTED", "CPU_CYCLES"]),
    ("instructions", &["INSTR_RETIRED_ANY", "RETIRED_INSTRUCTIONS", "INST_RETIRED"]),
    ("ref-cycles", &["CPU_CLK_UNHALTED_REF", "MAX_CPU_CLOCK"]),
    ("branches", &["BR_INST_RETIRED_ALL_BRANCHES", "RETIRED_BRANCH_INSTR"]),
    ("branch-misses", &["BR_MISP_RETIRED_ALL_BRANCHES", "RETIRED_MISP_BRANCH_INSTR"]),
];
/// The metrics of its TMA group, which are in percent.
const SHARES: [(&str, &str); 8] = [
    ("Front End [%]", "frontend_bound"),
    ("Speculation [%]", "bad_speculation"),
    ("Bad Speculation [%]", "bad_speculation"),
    ("Retiring [%]", "retiring"),
    ("Back End [%]", "backend_bound"),
    ("L2 Memory bound", "memory_bound"),
    ("L2 Mispredicts", "branch_mispredicts"),
    ("L2 Fetch latency", "fetch_latency"),
];

#[derive(Clone, Copy, PartialEq)]
enum Table {
    Events,
    Metrics,
    /// Of regions' calls, or of sums over the threads that came before.
    Other,
}

#[derive(Default)]
struct Reader {
    /// Each with the memory's bandwidth in GB/s.
    runs: Vec<(Run, Option<f64>)>,
    region: Option<String>,
    cpu: Option<CpuId>,
    table: Option<Table>,
    /// Whether the table has a sum, a least and a greatest value, and not a column for each thread.
    has_sums: bool,
    /// Those of threads, after which a user may have added more.
    columns: usize,
    /// Each thread's, by which its shares are weighed.
    cycles: Vec<f64>,
    unread: Vec<usize>,
}

/// None if it is not likwid-perfctr's.
pub(crate) fn parse(whole: &str) -> Option<Result<Log, LogError>> {
    let lines = || whole.lines().flat_map(|line| line.split('\r'));
    let is_header = |line: &str| {
        (line.contains("ounter") || line.contains("OUNTER"))
            && matches!(&cells_of(line)[..], [first, second, _, ..] if is_events_header(first, second))
    };
    (whole.contains("Runtime (RDTSC) [s]") || lines().any(is_header)).then_some(())?;
    let mut reader = Reader::default();
    for (number, line) in (1..).zip(lines()) {
        reader.take(number, line);
        if reader.runs.last().is_some_and(|(run, _)| run.counts.len() > MOST_EVENTS) {
            return Some(Err(LogError::Line { line: number, problem: format!("a run may have {MOST_EVENTS} events") }));
        }
    }
    reader.finish().map(Ok)
}

impl Reader {
    fn take(&mut self, number: usize, line: &str) {
        let cells = cells_of(line);
        let cells = Vec::from_iter(cells.iter().map(String::as_str));
        if let Some((_, kind)) = line.split_once("CPU type:") {
            (self.cpu, self.region) = (cpu_named(kind), None);
        } else if let Some((_, rest)) = line.split_once("Region").filter(|(_, rest)| !rest.starts_with(" Info")) {
            self.region = rest.trim_start_matches([' ', ':']).split(',').next().map(|name| name.trim().into());
        }
        match (&cells[..], self.table) {
            ([first, second, columns @ ..], _) if is_events_header(first, second) => self.start(Table::Events, columns),
            ([first, columns @ ..], _) if first.eq_ignore_ascii_case("Metric") => self.start(Table::Metrics, columns),
            ([name, counter, values @ ..], Some(Table::Events)) if is_counter(counter) => match self.values(values) {
                // These hold shares that its metrics repeat, energy, and cycles of both modes beside those of user mode.
                _ if counter.starts_with("TMA")
                    || counter.starts_with("PWR")
                    || name.starts_with("ACTUAL_CPU_CLOCK") => {}
                Some(values) => self.add_event(name.trim_end_matches(" STAT"), &values),
                None => self.unread.push(number),
            },
            ([name, values @ ..], Some(Table::Metrics)) => match self.values(values) {
                Some(values) => self.add_metric(name.trim_end_matches(" STAT"), &values, &cells),
                None => self.unread.extend(name.contains(" [").then_some(number)),
            },
            _ => {}
        }
    }

    fn start(&mut self, table: Table, columns: &[&str]) {
        self.has_sums = columns.first().is_some_and(|name| name.eq_ignore_ascii_case("Sum"));
        let threads = columns.iter().take_while(|name| name.ends_with(char::is_numeric)).count();
        self.columns = if self.has_sums { 1 } else { threads.max(1) };
        let latest = self.runs.last().map(|(run, _)| run).filter(|run| run.prompt == self.region);
        let has_such = latest
            .is_some_and(|run| if table == Table::Events { !run.counts.is_empty() } else { run.elapsed.is_some() });
        self.table = Some(if self.has_sums && has_such { Table::Other } else { table });
        if latest.is_none() || has_such && !self.has_sums {
            let mut run = Run::default();
            run.prompt.clone_from(&self.region);
            self.runs.push((run, None));
        }
    }

    /// Each thread's, or their sum alone. A thread that counted nothing has a dash or NaN.
    fn values(&self, cells: &[&str]) -> Option<Vec<f64>> {
        let counted = cells.iter().take(self.columns).filter(|cell| !["-", "nan", "-nan", "inf", "nil"].contains(cell));
        let is_whole = self.table == Some(Table::Events);
        let read = |cell: &&str| {
            let whole = number::parse(cell, Kind::Whole).ok();
            whole.filter(|_| is_whole).or(number::plain(cell)).or(whole)
        };
        counted.map(read).collect()
    }

    fn add_event(&mut self, name: &str, values: &[f64]) {
        let Some((run, _)) = self.runs.last_mut() else { return };
        let name = EVENTS.iter().find(|(_, own)| own.contains(&name)).map_or(name, |(generic, _)| generic);
        if name == "cycles" {
            self.cycles = values.into();
        }
        let value: f64 = values.iter().sum();
        // An uncore event has a row for each box.
        let total = run.counts.entry((name.into(), 1)).or_default();
        *total = Total { value: total.value + value, counted: total.value + value, rows: 1.0, ..*total };
    }

    fn add_metric(&mut self, name: &str, values: &[f64], cells: &[&str]) {
        let Some((run, bandwidth)) = self.runs.last_mut().filter(|_| !values.is_empty()) else { return };
        // A table of sums has the mean in its fifth cell.
        let sum: f64 = values.iter().sum();
        let mean = if self.has_sums {
            cells.get(4).and_then(|cell| number::plain(cell))
        } else {
            Some(sum / values.len() as f64)
        };
        let all_cycles: f64 = self.cycles.iter().sum();
        let weighted = (!self.has_sums && self.cycles.len() == values.len() && all_cycles > 0.0)
            .then(|| values.iter().zip(&self.cycles).map(|(value, cycles)| value * cycles / all_cycles).sum());
        match (name, SHARES.iter().find(|(own, _)| *own == name).zip(weighted.or(mean))) {
            ("Runtime (RDTSC) [s]", _) => run.elapsed = mean,
            ("Memory bandwidth [MBytes/s]", _) => *bandwidth = Some(sum / 1e3),
            (_, Some(((_, ours), percent))) => run.add_share("", (*ours).into(), percent / 100.0),
            _ => {}
        }
    }

    /// Of several regions, the one that took longest is kept.
    fn finish(mut self) -> Option<Log> {
        self.runs.retain(|(run, _)| !run.counts.is_empty() || !run.shares.is_empty() || run.elapsed.is_some());
        let longest =
            self.runs.iter().max_by(|a, b| a.0.elapsed.unwrap_or(0.0).total_cmp(&b.0.elapsed.unwrap_or(0.0)))?;
        let (region, all) = (longest.0.prompt.clone(), self.runs.len());
        self.runs.retain(|(run, _)| run.prompt == region);
        let chosen = region.map(|name| {
            format!(
                "This is about the region {name}{}.",
                if self.runs.len() < all { ", which took longest" } else { "" }
            )
        });
        let (bandwidth, notes) = (self.runs.last()?.1, chosen.into_iter().chain(unread::note(&self.unread)).collect());
        let runs = self.runs.into_iter().map(|(run, _)| run).collect();
        Some(Log { tool: "likwid-perfctr", runs, cpu: self.cpu, bandwidth, notes, ..Log::default() })
    }
}

/// Those that are not empty. Whatever stands before a drawn table, or before a colon and a space, is a label.
fn cells_of(line: &str) -> Vec<String> {
    let mut all = match line.trim_end().strip_suffix('|').and_then(|line| line.split_once('|')) {
        Some((_, drawn)) => cells(drawn, '|'),
        None => {
            let separator = [';', '\t'].into_iter().find(|&it| line.trim().contains(it)).unwrap_or(',');
            cells(line.split_once(": ").map_or(line, |(_, row)| row), separator)
        }
    };
    all.retain(|cell| !cell.is_empty());
    all
}

fn is_events_header(first: &str, second: &str) -> bool {
    first.eq_ignore_ascii_case("Event") && second.eq_ignore_ascii_case("Counter")
}

/// Such as `PMC0` or `MBOX2C1`, perhaps with options after a colon.
fn is_counter(cell: &str) -> bool {
    cell.starts_with(char::is_uppercase)
        && cell
            .split(':')
            .next()
            .is_some_and(|name| name.chars().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit()))
}

/// From words such as `Intel Skylake SP processor` or `AMD K17 (Zen2) architecture`.
fn cpu_named(kind: &str) -> Option<CpuId> {
    let words = Vec::from_iter(kind.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty()));
    let mut names = words.windows(2).chain(words.windows(1)).map(<[&str]>::concat);
    names.find_map(|name| Model::all().find(|(model, _)| model.is_called(&name)).map(|(_, cpu)| cpu))
}
