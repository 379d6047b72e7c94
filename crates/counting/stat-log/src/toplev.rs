//! toplev's text and CSV. A row has the path of a node, such as `Backend_Bound.Memory_Bound`, and later its percentage.

use std::collections::HashSet;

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

/// None if it is not toplev's.
pub(crate) fn parse(whole: &str) -> Option<Result<Log, LogError>> {
    (FIRST_LEVEL.iter().any(|name| whole.contains(name))
        && ["% Slots", "%\tSlots"].iter().any(|unit| whole.contains(unit)))
    .then_some(())?;
    let (mut runs, mut seen, mut unread) = (vec![Run::default()], HashSet::new(), Vec::new());
    // Its older rows have a colon after the path, which must not pass for a label.
    let unlabelled = whole.replace(": ", "  ");
    for (number, text) in prefixes::lines(&unlabelled, FIRST_LEVEL[0]) {
        let Some(Row { before, path, percent }) = Row::of(&text) else {
            let starts_run =
                text.contains("toplev") && !text.starts_with("Run ") || text.starts_with('#') && text.contains(" on ");
            runs.extend(starts_run.then(Run::default));
            continue;
        };
        let Some(percent) = percent else {
            unread.push(number);
            continue;
        };
        let (key, is_timed) = (format!("{} {path}", before.join(" ")), before.first().is_some_and(|it| is_time(it)));
        let is_fresh = runs.last().is_some_and(|run| run.shares.is_empty());
        if is_fresh || !is_timed && seen.contains(&key) {
            seen.clear();
            runs.extend((!is_fresh).then(Run::default));
        }
        seen.extend((!is_timed).then_some(key));
        let run = runs.last_mut().expect("there is a run from the start");
        let core = ["core", "atom"].into_iter().find(|core| before.contains(core)).map(|core| format!("cpu_{core}"));
        let name = path.rsplit('.').next().unwrap_or(path);
        let name = OTHER_NAMES.iter().find(|(other, _)| *other == name).map_or(name, |(_, usual)| usual);
        run.add_share(&core.unwrap_or_default(), format!("tma_{}", name.to_lowercase()), percent / 100.0);
        if run.shares.len() > MOST_EVENTS {
            return Some(Err(LogError::Line { line: number, problem: format!("a run may have {MOST_EVENTS} nodes") }));
        }
    }
    let runs = joined(runs);
    (!runs.is_empty())
        .then(|| Ok(Log { tool: "toplev", runs, notes: Vec::from_iter(unread::note(&unread)), ..Log::default() }))
}

/// A run without the first level goes deeper into the one before. Others are kept apart, since toplev leaves out what is
/// small, and an earlier run's value must not stand in for that.
fn joined(runs: Vec<Run>) -> Vec<Run> {
    let is_first =
        |name: &str| FIRST_LEVEL.iter().any(|first| name.strip_prefix("tma_") == Some(&first.to_lowercase()));
    let mut all: Vec<Run> = Vec::new();
    for run in runs.into_iter().filter(|run| !run.shares.is_empty()) {
        match all.last_mut().filter(|_| !run.shares.keys().any(|(_, name)| is_first(name))) {
            Some(earlier) => earlier.shares.extend(run.shares),
            None => all.push(run),
        }
    }
    all.iter_mut().enumerate().for_each(|(index, run)| run.prompt = Some(index.to_string()));
    all
}

impl<'a> Row<'a> {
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
