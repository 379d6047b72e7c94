//! The `stat` command.

mod arguments;
mod drill;
mod every;
mod log;
mod page;
mod report;
mod selection;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use log::Log;
use report::Report;
use stallscope_formulas::Metric;
use stallscope_pmu::Host;
use stallscope_readings::Drill;
use stallscope_stat::{Control, Options, Outcome, Session};

use crate::exit;

pub use arguments::Stat;

/// What is worked out from the counts.
enum Derived {
    Metrics(Vec<Metric>),
    Tree(Drill),
}

pub fn run(flags: &Stat) -> ExitCode {
    let (mut host, runs_command) = (Host::live(), !flags.command.is_empty());
    let Ok((options, derived)) = options(flags, &mut host).inspect_err(exit::complain) else {
        return exit::USAGE.into();
    };
    let mut outcome = Outcome::default();
    flags.output.iter().filter(|_| !flags.append).for_each(|path| crate::rank_files::warn_if_shared(path));
    let result = match derived {
        Derived::Metrics(metrics) => count(flags, &host, options, &metrics, &mut outcome),
        Derived::Tree(drill) => drill::count(flags, &host, options, drill, &mut outcome),
    };
    let result = result.inspect_err(exit::complain);
    if outcome.was_cut_short && !runs_command {
        exit::FAILURE.into()
    } else {
        exit::status(&result, outcome.ending, runs_command)
    }
}

fn count(flags: &Stat, host: &Host, mut options: Options, metrics: &[Metric], outcome: &mut Outcome) -> Result<()> {
    let log = Log::open(flags)?;
    options.control = flags.control.as_deref().map(Control::open).transpose()?;
    let mut report = Report::new(flags, &host.catalog, &options, metrics, log);
    let counted = Session::start().and_then(|it| it.count(host, &options, &mut |update| report.take(update), outcome));
    let reported = report.finish();
    counted.map_err(Into::into).and(reported)
}

fn options(flags: &Stat, host: &mut Host) -> Result<(Options, Derived)> {
    if let Some(refusal) = &flags.refused.0 {
        bail!("{refusal}");
    }
    // As in perf, 0 switches these off.
    let milliseconds =
        |count: Option<u32>| count.filter(|&count| count > 0).map(|count| Duration::from_millis(count.into()));
    ensure!(
        flags.delay != Some(-1) || flags.control.is_some(),
        "-D -1 leaves counting off until --control enables it, so it needs that flag"
    );
    let has_end = !flags.command.is_empty() || flags.timeout.is_some() || flags.interval_count.is_some();
    ensure!(flags.repeat.is_none_or(|runs| runs == 1) || has_end, "-r repeats a command; give one, or --timeout");
    let (target, split) = selection::target(flags)?;
    let mut options = Options {
        events: Vec::new(),
        target,
        command: flags.command.clone(),
        split,
        inherit: !flags.whose.no_inherit,
        scales: !flags.no_scale,
        delay: u64::try_from(flags.delay.unwrap_or(0)).ok().map(Duration::from_millis),
        timeout: milliseconds(flags.timeout),
        control: None,
        interval: milliseconds(flags.interval_print),
        interval_count: flags.interval_count,
        every: flags.every.as_ref().map(|every| every.period),
        runs: Some(flags.repeat.unwrap_or(1)).filter(|&runs| runs > 0),
        exact: flags.exact,
        pre: flags.pre.clone(),
        post: flags.post.clone(),
    };
    let named = flags.metrics.add_to(&mut host.catalog)?;
    if let Some(drill) = drill::prepare(flags, host, &options)? {
        return Ok((options, Derived::Tree(drill)));
    }
    let metrics;
    (options.events, metrics) =
        selection::events(flags, host, &options.target, &selection::metrics(flags, named, &host.catalog)?)?;
    Ok((options, Derived::Metrics(metrics)))
}
