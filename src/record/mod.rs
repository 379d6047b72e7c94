//! The `record` command.

mod arguments;

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};
use stallscope_collect::record::{self, Options, Outcome, Summary};
use stallscope_event_syntax::Event;
use stallscope_evidence::profile::Metric as Column;
use stallscope_formulas::{Metric, select};
use stallscope_machine::{Arch, online_cpus};
use stallscope_perf_data::branch_bit;
use stallscope_pmu::{CallGraph, Host, Rate, SamplePlan, Wish};
use stallscope_process::{Child, shell_word};
use stallscope_profile::registers;
use stallscope_stat::Target;
use stallscope_views::profile::losses;
use stallscope_views::units::{bytes, count};

use crate::destination::Claim;
use crate::exit;
use crate::streams::tell;

pub use arguments::Record;

pub fn run(flags: &Record) -> ExitCode {
    let (mut host, target) = (Host::live(), target(flags));
    let Ok((wish, metrics)) = wish(flags, &target, &mut host).inspect_err(exit::complain) else {
        return exit::USAGE.into();
    };
    let mut outcome = Outcome::default();
    let result = record(flags, &host, target, &wish, &metrics, &mut outcome);
    let result = result.inspect_err(exit::complain);
    exit::status(&result, outcome.child.map(Child::wait), !flags.command.is_empty())
}

fn target(flags: &Record) -> Target {
    let is_everything = flags.whose.all_cpus || flags.command.is_empty();
    flags.whose.named().unwrap_or(if is_everything { Target::Cpus(None) } else { Target::Command })
}

fn wish(flags: &Record, target: &Target, host: &mut Host) -> Result<(Wish, Vec<Metric>)> {
    ensure!(flags.output != *"-", "a recording is not written to a pipe; name a file");
    let call_graph = flags.call_graph.or(flags.stacks.then_some(CallGraph::FramePointers));
    let branches = flags.branch_filter.or(flags.branch_any.then_some(branch_bit::ANY)).unwrap_or(0);
    ensure!(
        branches == 0 || call_graph != Some(CallGraph::Branches),
        "the branch records can serve --call-graph lbr or -b, but not both"
    );
    let unwinds = matches!(call_graph, Some(CallGraph::Dwarf(_)));
    ensure!(!(unwinds && flags.no_registers), "--call-graph dwarf needs the registers; leave out --no-registers");

    let names = flags.metrics.add_to(&mut host.catalog)?;
    let mut events = Vec::new();
    flags.event.iter().try_for_each(|list| host.resolver().extend(&mut events, list))?;
    let whole_cpus =
        if let Target::Cpus(cpus) = target { cpus.clone().or(Some(online_cpus("/".as_ref()))) } else { None };
    let metrics = host.schedule_samples(&select(&host.catalog, &names)?, whole_cpus.is_some(), &mut events)?;
    let is_time = |event: &Event| event.is_clock() || event.generic_name() == Some("cycles");
    let wish = Wish {
        time: flags.event.is_empty() && !events.iter().any(is_time),
        events,
        levels: flags.modes.levels(),
        memory: flags.mem,
        rate: flags.count.map(Rate::Period).or(flags.freq.map(Rate::Frequency)),
        call_graph,
        addresses: flags.data,
        weights: flags.weight,
        branches,
        registers: if flags.no_registers { 0 } else { registers::mask(Arch::HOST) },
        inherit: !flags.whose.no_inherit && matches!(target, Target::Command | Target::Processes(_)),
        whole_cpus,
    };
    Ok((wish, metrics))
}

fn record(
    flags: &Record,
    host: &Host,
    target: Target,
    wish: &Wish,
    metrics: &[Metric],
    outcome: &mut Outcome,
) -> Result<()> {
    target.check()?;
    let mut claim = claim(&flags.output)?;
    let mut plan = host.plan_sampling(wish).map_err(|refusal| {
        anyhow!(
            "{refusal} `stallscope doctor` says what works here; `stallscope diagnose --save` needs no perf events."
        )
    })?;
    let columns = Vec::from_iter(metrics.iter().map(|metric| column(metric, wish, &plan)));
    let (metrics, missing): (Vec<_>, Vec<_>) = columns.into_iter().partition(Result::is_ok);
    plan.notes.extend(missing.into_iter().filter_map(Result::err).map(|error| error.to_string()));
    if !flags.quiet {
        let is_open_ended = flags.command.is_empty() && flags.duration.is_none() && std::io::stderr().is_terminal();
        tell(&Vec::from_iter(
            plan.notes.iter().cloned().chain(is_open_ended.then(|| "Sampling; Ctrl-C stops.".into())),
        ));
    }
    let options = Options {
        plan,
        metrics: metrics.into_iter().flatten().collect(),
        target,
        command: flags.command.clone(),
        duration: flags.duration,
        file: claim.file()?,
        path: flags.output.clone(),
        compression: flags.compression_level,
        ring_bytes: flags.mmap_pages,
        off_cpu: flags.off_cpu,
    };
    let recorded = record::record(host, &options, || claim.take_name(), outcome);
    let old = claim.old.as_ref().map(|old| format!("The earlier one is now {}.", old.display()));
    if let Some(summary) = &outcome.summary {
        ensure!(claim.is_in_place(), "{} was removed or replaced while it was being written", claim.path.display());
        tell(&closing_words(flags, &claim.path, old.as_deref(), summary));
    }
    match (recorded, old) {
        (Err(error), Some(old)) if flags.quiet => bail!("{error}. {old}"),
        (recorded, _) => Ok(recorded?),
    }
}

/// Ranks that were all given one name each get their own, since refusing one would stop the job.
fn claim(name: &Path) -> Result<Claim> {
    let of_rank = stallscope_collect::own_rank().map(|rank| name.with_added_extension(rank.number.to_string()));
    for name in [name].into_iter().chain(of_rank.as_deref()) {
        if let Some(claim) = Claim::of(name)? {
            return Ok(claim);
        }
    }
    bail!("another run is recording into {}; give -o another name", name.display())
}

fn column(metric: &Metric, wish: &Wish, plan: &SamplePlan) -> Result<Column> {
    let formula = metric.formula.as_ref().map_err(|why| anyhow!("{} is left out: {why}.", metric.label))?;
    let events = metric.events.iter().map(|&wished| {
        let own = Vec::from_iter((0..plan.samplers.len()).filter(|&it| plan.samplers[it].origin == Some(wished)));
        match own[..] {
            [only] if plan.samplers[only].event.source == wish.events[wished].source => Ok(only),
            _ => bail!("{} is left out, since it needs samples of {}.", metric.label, wish.events[wished].name),
        }
    });
    let (name, unit, scale) = (metric.label.clone(), metric.info.unit.clone(), metric.info.in_unit(1.0));
    Ok(Column { name, unit, scale, events: events.collect::<Result<_>>()?, formula: formula.encode() })
}

fn closing_words(flags: &Record, path: &Path, old: Option<&str>, summary: &Summary) -> Vec<String> {
    let input = if path == "perf.data" { String::new() } else { format!(" -i {}", shell_word(path)) };
    let (path, size, old) =
        (path.display(), bytes(summary.bytes), old.map(|old| format!(" {old}")).unwrap_or_default());
    let next = if summary.samples == 0 {
        "Give it more work, or sample more often.".into()
    } else {
        format!("See `stallscope report{input}{}`.", if flags.off_cpu { " --off-cpu" } else { "" })
    };
    let wrote = format!("Wrote {} to {path} ({size}).{old} {next}", count(summary.samples as usize, "sample"));
    let told = summary.notes.iter().cloned().chain([wrote]).filter(|_| !flags.quiet);
    losses(summary.lost, summary.throttled).into_iter().chain(told).collect()
}
