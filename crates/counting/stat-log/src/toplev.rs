//! toplev's text and CSV. A row has the path of a node, such as `Backend_Bound.Memory_Bound`, and later its percentage.

use std::collections::{HashMap, HashSet};

use crate::line::is_time;
use crate::number::plain;
use crate::runs::{Log, MOST_EVENTS, Run};
use crate::{LogError, prefixes, unread};

const FIRST_LEVEL: [&str; 4] = ["Frontend_Bound", "Bad_Speculation", "Backend_Bound", "Retiring"];
/// Names from before 2020, and those of small cores.
const OTHER_NAMES: [(&str, &str); 4] = [
    ("Frontend_Latency", "Fetch_Latency"),
    ("Frontend_Bandwidth", "Fetch_Bandwidth"),
    ("IFetch_Latency", "Fetch_Latency"),
    ("IFetch_Bandwidth", "Fetch_Bandwidth"),
];

struct Row<'a> {
    /// Its interval, its CPU and its type of core.
    before: Vec<&'a str>,
    path: &'a str,
    percent: Option<f64>,
}

/// Those of one run. Some nodes are of cores and others of threads, which are two kinds of place.
#[derive(Default)]
struct Rows {
    /// By type of core and name: the sum of the shares, and the kind of place.
    nodes: HashMap<(String, String), (f64, String)>,
    /// By kind of place: each interval and place that has a row.
    looks: HashMap<String, HashSet<(String, String)>>,
    untimed: HashSet<(String, String)>,
}

/// None if it is not toplev's.
pub(crate) fn parse(whole: &str) -> Option<Result<Log, LogError>> {
    (FIRST_LEVEL.iter().any(|name| whole.contains(name))
        && ["% Slots", "%\tSlots"].iter().any(|unit| whole.contains(unit)))
    .then_some(())?;
    let (mut runs, mut unread) = (vec![Rows::default()], Vec::new());
    for (number, text) in prefixes::lines(whole, &FIRST_LEVEL) {
        // Its older rows have a colon after the path.
        let text = text.replace(": ", "  ");
        let Some(row) = Row::of(&text) else {
            let starts_run =
                text.contains("toplev") && !text.starts_with("Run ") || text.starts_with('#') && text.contains(" on ");
            runs.extend(starts_run.then(Rows::default));
            continue;
        };
        let Some(percent) = row.percent else {
            unread.push(number);
            continue;
        };
        runs.extend(runs.last().is_some_and(|rows| rows.has(&row)).then(Rows::default));
        let rows = runs.last_mut().expect("there is a run from the start");
        rows.add(&row, percent / 100.0);
        if rows.nodes.len() > MOST_EVENTS {
            return Some(Err(LogError::Line { line: number, problem: format!("a run may have {MOST_EVENTS} nodes") }));
        }
    }
    runs.retain(|rows| !rows.nodes.is_empty());
    let cores = runs.last()?.most_places();
    let mean = (cores > 1).then(|| {
        format!("Its shares are the mean of {cores} CPUs, busy or not. toplev's --core keeps those of the program.")
    });
    let (runs, notes) = (joined(runs.into_iter().map(Rows::into_run)), Vec::from_iter(mean));
    Some(Ok(Log {
        tool: "toplev",
        runs,
        notes: [notes, Vec::from_iter(unread::note(&unread))].concat(),
        ..Log::default()
    }))
}

impl Rows {
    /// Outside intervals, a row that comes again is of another run.
    fn has(&self, row: &Row) -> bool {
        self.untimed.contains(&(row.place(), row.path.into()))
    }

    fn add(&mut self, row: &Row, share: f64) {
        let (place, time) = (row.place(), row.before.first().filter(|it| is_time(it)));
        let kind = place.replace(char::is_numeric, "");
        let core = ["core", "atom"].into_iter().find(|core| row.before.contains(core)).map(|it| format!("cpu_{it}"));
        let name = row.path.rsplit('.').next().unwrap_or(row.path);
        let name = OTHER_NAMES.iter().find(|(other, _)| *other == name).map_or(name, |(_, usual)| usual);
        let node = (core.unwrap_or_default(), format!("tma_{}", name.to_lowercase()));
        self.nodes.entry(node).or_insert((0.0, kind.clone())).0 += share;
        self.untimed.extend(time.is_none().then(|| (place.clone(), row.path.into())));
        self.looks.entry(kind).or_default().insert((time.copied().unwrap_or_default().into(), place));
    }

    fn most_places(&self) -> usize {
        let places =
            |looks: &HashSet<(String, String)>| HashSet::<&String>::from_iter(looks.iter().map(|it| &it.1)).len();
        self.looks.values().map(places).max().unwrap_or(0)
    }

    /// toplev leaves out what is small, so a node counts as 0 in the intervals and places that lack it.
    fn into_run(self) -> Run {
        let mut run = Run::default();
        for ((core, name), (sum, kind)) in self.nodes {
            run.add_share(&core, name, sum / self.looks[&kind].len() as f64);
        }
        run
    }
}

/// A run without the first level goes deeper into the one before. Others are kept apart, since toplev leaves out what is
/// small, and an earlier run's value must not stand in for that.
fn joined(runs: impl Iterator<Item = Run>) -> Vec<Run> {
    let is_first =
        |name: &str| FIRST_LEVEL.iter().any(|first| name.strip_prefix("tma_") == Some(&first.to_lowercase()));
    let mut all: Vec<Run> = Vec::new();
    for run in runs {
        match all.last_mut().filter(|_| !run.shares.keys().any(|(_, name)| is_first(name))) {
            Some(earlier) => earlier.shares.extend(run.shares),
            None => all.push(run),
        }
    }
    all.iter_mut().enumerate().for_each(|(index, run)| run.prompt = Some(index.to_string()));
    all
}

impl<'a> Row<'a> {
    fn place(&self) -> String {
        let is_place =
            |cell: &&str| cell.ends_with(char::is_numeric) && !is_time(cell) || ["core", "atom"].contains(cell);
        Vec::from_iter(self.before.iter().copied().filter(is_place)).join(" ")
    }

    fn of(text: &'a str) -> Option<Self> {
        let is_path =
            |cell: &&str| !cell.contains(' ') && FIRST_LEVEL.contains(&cell.split('.').next().unwrap_or_default());
        let of_csv = [';', ',', '\t']
            .into_iter()
            .map(|separator| Vec::from_iter(text.split(separator).map(|it| it.trim().trim_matches('"'))));
        let mut layouts = of_csv.filter(|cells| cells.len() > 2).chain([Vec::from_iter(text.split_whitespace())]);
        let (at, mut cells) = layouts.find_map(|cells| Some((cells.iter().position(is_path)?, cells)))?;
        let after = cells.split_off(at);
        // Its unit is `%` and a word, on either side of the value.
        after.iter().take(6).any(|cell| cell.starts_with('%')).then_some(())?;
        let percent = after[1..].iter().take(3).take_while(|cell| !cell.is_empty()).find_map(|cell| plain(cell));
        Some(Self { before: cells, path: after[0], percent })
    }
}
