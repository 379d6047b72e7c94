//! What `tune` found, as text, JSON and CSV.

use indexmap::IndexMap;
use serde::Serialize;
use stallscope_verdict::tuning::Speedup;

use crate::data::document;
use crate::grid::{Cell, Grid, paragraphs};
use crate::lines::{DIM, bold, wrapped};
use crate::units::{bytes, count, precise_seconds};
use crate::{notes, printable};

/// What stands before a command, so that it runs under some settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Prefix {
    pub environment: IndexMap<&'static str, String>,
    pub launcher: Vec<&'static str>,
}

#[derive(Debug, Serialize)]
pub struct Trial {
    pub setting: String,
    #[serde(flatten)]
    pub result: Speedup,
    /// This says how the command ended under it, if it failed.
    pub failure: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Best {
    #[serde(flatten)]
    pub prefix: Prefix,
    #[serde(flatten)]
    pub result: Speedup,
    /// These two are without the settings, and with them.
    pub seconds: Option<[f64; 2]>,
    pub memory_bytes: Option<[u64; 2]>,
}

#[derive(Debug, Default, Serialize)]
pub struct TuningReport {
    pub summary: String,
    pub command: Vec<String>,
    /// This is the verdict by which the settings were picked.
    pub diagnosis: String,
    pub trials: Vec<Trial>,
    pub best: Option<Best>,
    pub notes: Vec<String>,
    /// Whether the times are those of a line of progress.
    #[serde(skip)]
    pub is_of_lines: bool,
}

impl Prefix {
    pub fn words(&self) -> String {
        let variables = self.environment.iter().map(|(name, value)| format!("{name}={}", quoted(value)));
        Vec::from_iter(variables.chain(self.launcher.iter().map(|word| quoted(word)))).join(" ")
    }
}

fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || "_-+=:,./@%".contains(it));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

impl TuningReport {
    /// `confirmed` is the most promising of the trials, as fresh runs found it.
    pub fn conclude(mut self, confirmed: Option<Best>, is_complete: bool) -> Self {
        let doubted = confirmed.as_ref().filter(|it| it.result.is_promising() && !it.result.is_proved());
        let open = || self.trials.iter().filter(|it| it.failure.is_none()).filter_map(|it| it.result.speedup);
        self.summary = match (&confirmed, doubted) {
            (Some(best), _) if best.result.is_proved() => {
                format!(
                    "These settings make it {:.2} times as fast ({}).",
                    best.result.speedup.unwrap_or(1.0),
                    interval(best.result)
                )
            }
            _ if !is_complete => "No gain was proved before it had to stop.".into(),
            (_, Some(best)) => format!(
                "No gain is proved: `{}` seems {:.2} times as fast in fresh runs, but they vary too much to be sure. Raise --budget, or use a quieter machine.",
                best.prefix.words(),
                best.result.speedup.unwrap_or(1.0)
            ),
            _ if self.trials.is_empty() => "No setting at hand bears on what limits it, so none was tried.".into(),
            _ if open().next().is_none() => "Nothing helps: it failed under every setting.".into(),
            _ if self.trials.iter().any(|it| it.result.is_too_noisy()) => {
                "No gain was found, but the runs vary too much to judge. Raise --budget, or use a quieter machine."
                    .into()
            }
            _ => format!("Nothing helps: of {}, none made it measurably faster.", count(self.trials.len(), "setting")),
        };
        let is_open = |it: &Trial| it.failure.is_none() && !it.result.is_ruled_out();
        if self.summary.starts_with("Nothing") && self.trials.iter().any(is_open) {
            self.notes.push("A gain of a few percent may hide in the noise; a larger --budget would tell.".into());
        }
        self.best = confirmed.filter(|best| best.result.is_proved());
        self.trials.sort_by(|a, b| b.result.speedup.unwrap_or(0.0).total_cmp(&a.result.speedup.unwrap_or(0.0)));
        self
    }
}

fn interval(result: Speedup) -> String {
    result.interval.map_or("-".into(), |[low, high]| format!("{low:.2} to {high:.2}"))
}

pub fn json(report: &TuningReport) -> String {
    document(report)
}

pub fn csv(report: &TuningReport) -> String {
    let grid = Grid::whole(&report.trials, |Trial { setting, result, failure }| {
        let [low, high] = [0, 1].map(|end| Cell::Number(result.interval.map(|ends| ends[end])));
        [
            ("setting", Cell::Text(setting.clone())),
            ("speedup", Cell::Number(result.speedup)),
            ("low", low),
            ("high", high),
            ("differs", result.differs.into()),
            ("failure", failure.as_ref().into()),
        ]
    });
    grid.csv()
}

fn answer(report: &TuningReport) -> String {
    let Some(best) = &report.best else { return bold(&report.summary) };
    let command = Vec::from_iter(report.command.iter().map(|word| quoted(word))).join(" ");
    let unit = if report.is_of_lines { "for a line " } else { "" };
    let time = best
        .seconds
        .map(|[a, b]| format!("The time {unit}falls from {} to {}. ", precise_seconds(a), precise_seconds(b)));
    let memory = best.memory_bytes.map(|sizes| match sizes.map(bytes) {
        [a, b] if a == b => format!("Its peak memory stays at {a}."),
        [a, b] => format!("Its peak memory goes from {a} to {b}."),
    });
    let line = format!("  {}\n", printable(&format!("{} {command}", best.prefix.words())));
    paragraphs([
        bold(&report.summary),
        line,
        wrapped(&(time.unwrap_or_default() + &memory.unwrap_or_default()), "  ", "  "),
    ])
}

pub fn verdict(report: &TuningReport) -> String {
    answer(report) + &notes(&report.notes)
}

pub fn text(report: &TuningReport) -> String {
    let table = Grid::whole(&report.trials, |Trial { setting, result, failure }| {
        // Two pairs give an interval that is too wide to read, or narrow by chance.
        let is_telling = result.pairs > 2 && result.interval.is_some_and(|[low, high]| high < 10.0 * low);
        [
            ("Speed-up", failure.as_ref().map_or(Cell::Number(result.speedup), |_| Cell::Amount("fails".into()))),
            ("99% interval", Cell::Amount(if is_telling { interval(*result) } else { "-".into() })),
            ("Pairs", Cell::Count(result.pairs as u64)),
            ("Setting", Cell::Text(setting.clone())),
        ]
    });
    let failures =
        report.trials.iter().filter_map(|it| Some(format!("With `{}` it {}", it.setting, it.failure.as_ref()?)));
    let fresh = report.best.as_ref().map(|best| {
        format!(
            " The table is from the first trials, and the gain above it from {} of fresh runs.",
            count(best.result.pairs, "pair")
        )
    });
    let method = wrapped(&format!("The verdict was: {}{}", report.diagnosis, fresh.unwrap_or_default()), "  ", "  ");
    let closing =
        format!("{DIM}{method}{DIM:#}") + &notes(&Vec::from_iter(failures.chain(report.notes.iter().cloned())));
    paragraphs([answer(report), table.plain(), closing])
}
