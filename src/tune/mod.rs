//! The `tune` command: picks settings by the verdict, tries each, combines the best, and confirms that in fresh runs.

mod arguments;
mod rounds;
mod settings;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rounds::{Entrant, Stage};
use settings::{Choice, combine};
use stallscope_collect::rerun::Runner;
use stallscope_machine::CpuTime;
use stallscope_machine_limits::Allowance;
use stallscope_verdict::tuning::{LEAST_GAIN, settings_for};
use stallscope_views::Report;
use stallscope_views::tuning::{self as views, Best, Prefix, TuningReport};
use stallscope_views::units::{count, seconds};
use stallscope_views::wording::steal_note;

use crate::exit;
use crate::output::Format;
use crate::rerun::{USUAL_BUDGET, failure, unfinished_work};
use crate::streams::tell;

pub use arguments::Tune;

/// Trying, combining and confirming have at least this many rounds. The second row holds where the user set the budget.
const FEWEST_ROUNDS: [[usize; 3]; 2] = [[2, 2, 8], [1, 1, 3]];
const MOST_ROUNDS: [usize; 3] = [12, 8, 60];
/// Each stage ends when this part of the budget is spent.
const STAGE_ENDS: [f64; 3] = [0.45, 0.65, 1.0];
const MOST_COMBINED: usize = 3;
/// A run may take this many times as long as the first, and this much more.
const PATIENCE: (u32, Duration) = (10, Duration::from_secs(10));
/// No clock counts much further.
const A_YEAR: Duration = Duration::from_secs(365 * 86_400);

pub fn run(flags: &Tune) -> ExitCode {
    exit::after(tune(flags))
}

fn tune(flags: &Tune) -> Result<()> {
    let (outlet, runner, started, before) = (flags.output.open()?, Runner::new()?, Instant::now(), CpuTime::now());
    tell(&[format!("The command is run again and again, with its output hidden.{}", flags.repeats.reset_hint())]);
    let (diagnosis, choices) = choose(flags, &runner)?;
    let command = flags.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let mut report =
        TuningReport { command, diagnosis, is_of_lines: flags.pace.progress.is_some(), ..TuningReport::default() };

    let mut contest = Contest { flags, runner: &runner, started, report: &mut report, best: None };
    let outcome = if choices.is_empty() { Ok(()) } else { contest.hold(&choices) };
    let best = contest.best;
    report.notes.extend(steal_note(before.and_then(CpuTime::steal_since)));
    report
        .notes
        .extend(runner.is_interrupted().then(|| "It was interrupted; this covers the runs that had ended.".into()));
    let report = report.conclude(best, outcome.is_ok() && !runner.is_interrupted());
    let rendered = match outlet.format {
        Format::Json => views::json(&report),
        Format::Csv => views::csv(&report),
        _ => views::text(&report),
    };
    outlet.finish(&rendered, &views::verdict(&report), &views::text(&report)).and(outcome)
}

/// Watches one run, and returns its verdict with the settings that this suggests.
fn choose(flags: &Tune, runner: &Runner) -> Result<(String, Vec<Choice>)> {
    const TOO_SOON: &str = "it was interrupted before any run had ended; for a long job, use --duration and --progress";
    ensure!(flags.repeats.get_ready(runner)?, TOO_SOON);
    let source = flags.repeats.source.map(Into::into);
    let ran = runner.watch(&flags.job(&Prefix::default()), source, flags.pace.duration, &mut |_| {})?;
    ensure!(!runner.is_interrupted(), TOO_SOON);
    let too_few_lines = || flags.pace.unit_of_work(ran.marks, 0).err();
    if let Some(reason) =
        failure(&ran).or_else(|| unfinished_work(ran.leftovers.as_ref(), false)).or_else(too_few_lines)
    {
        bail!("the command {reason}");
    }
    let (recording, allowance) = (&ran.measured, Allowance::here());
    let diagnosis = stallscope_verdict::diagnose(recording);
    let settings = settings_for(recording, &diagnosis.findings).into_iter();
    let choices = settings.filter_map(|setting| Choice::of(setting, recording, &allowance)).collect();
    Ok((Report::from(diagnosis).verdict.summary, choices))
}

struct Contest<'a> {
    flags: &'a Tune,
    runner: &'a Runner,
    started: Instant,
    report: &'a mut TuningReport,
    best: Option<Best>,
}

impl Contest<'_> {
    fn hold(&mut self, choices: &[Choice]) -> Result<()> {
        let ([trying, combining, confirming], one_run) = (self.stages(), self.started.elapsed().as_secs_f64());
        let fewest_runs =
            trying.rounds[0] * (choices.len() + 1) + combining.rounds[0] * MOST_COMBINED + 2 * confirming.rounds[0];
        let longest = (confirming.until - self.started).as_secs_f64().max(fewest_runs as f64 * one_run);
        tell(&[format!(
            "It has {} to try, for up to about {} (--budget).",
            count(choices.len(), "setting"),
            seconds(longest)
        )]);

        let mut singles = Vec::from_iter(choices.iter().map(|choice| Entrant::new(combine([choice]))));
        let tried = rounds::run(self.flags, self.runner, &trying, &mut singles);
        self.report.trials.extend(singles.iter().map(Entrant::trial));
        tried?;
        let winners = winners(choices, &singles);

        // The best is timed again beside its combinations, since it was picked partly for its luck.
        let mut combined =
            Vec::from_iter((1..=winners.len()).map(|count| Entrant::new(combine(winners[..count].iter().copied()))));
        if combined.len() > 1 {
            let tried = rounds::run(self.flags, self.runner, &combining, &mut combined);
            let is_news = |&(index, entrant): &(usize, &Entrant)| index > 0 || entrant.failure.is_some();
            self.report.trials.extend(combined.iter().enumerate().filter(is_news).map(|(_, it)| it.trial()));
            tried?;
        }
        let speedup = |entrant: &Entrant| entrant.result().speedup.unwrap_or(0.0);
        // Each combination has all those before it.
        let sound = combined.into_iter().take_while(|entrant| entrant.failure.is_none());
        let Some(chosen) =
            sound.reduce(|fewer, more| if speedup(&more) >= LEAST_GAIN * speedup(&fewer) { more } else { fewer })
        else {
            return Ok(());
        };

        let mut fresh = [Entrant::new(chosen.prefix)];
        let confirmed = rounds::run(self.flags, self.runner, &confirming, &mut fresh);
        if let Some(failure) = &fresh[0].failure {
            self.report.notes.push(format!("With `{}` it later {failure}", fresh[0].prefix.words()));
        }
        self.best = Some(fresh[0].as_best());
        confirmed
    }

    fn stages(&self) -> [Stage; 3] {
        let (budget, fewest) =
            (self.flags.repeats.budget, FEWEST_ROUNDS[usize::from(self.flags.repeats.budget.is_some())]);
        let stage = |index: usize, name, goes_on| Stage {
            name,
            rounds: [fewest[index], MOST_ROUNDS[index]],
            until: self.started + budget.unwrap_or(USUAL_BUDGET).min(A_YEAR).mul_f64(STAGE_ENDS[index]),
            goes_on,
            patience: PATIENCE.0 * self.started.elapsed() + PATIENCE.1,
        };
        let is_open: fn(&Entrant) -> bool = |entrant| !entrant.result().is_ruled_out();
        [
            stage(0, "trying", is_open),
            stage(1, "combining", is_open),
            stage(2, "confirming", |it| !it.times.is_settled() && !it.result().is_ruled_out()),
        ]
    }
}

/// Returns the most promising setting of each group, the best first.
fn winners<'a>(choices: &'a [Choice], tried: &[Entrant]) -> Vec<&'a Choice> {
    let mut all =
        Vec::from_iter(choices.iter().zip(tried.iter().map(Entrant::result)).filter(|(_, it)| it.is_promising()));
    all.sort_by(|a, b| b.1.speedup.unwrap_or(0.0).total_cmp(&a.1.speedup.unwrap_or(0.0)));
    let mut groups = std::collections::BTreeSet::new();
    all.into_iter().map(|(choice, _)| choice).filter(|choice| groups.insert(choice.group)).take(MOST_COMBINED).collect()
}
