//! `--td-level` with the vendor's tables: follows the top-down tree to the bottleneck.

use anyhow::{Result, bail};
use stallscope_catalog::MetricInfo;
use stallscope_formulas::{Node, Tree};
use stallscope_pmu::{Host, Split};
use stallscope_process::shell_word;
use stallscope_readings::{Drill, Note};
use stallscope_stat::{Control, Options, Outcome, Session, Target, Update};
use stallscope_views::stat::{DrillView, Remarks};

use super::log::Log;
use super::{Stat, report, selection};
use crate::streams::tell;

#[derive(Default)]
struct Progress {
    runs: usize,
    remarks: Vec<String>,
}

/// None where the flags ask for rows of metrics, or where the tables have no tree that can be counted here.
pub fn prepare(flags: &Stat, host: &Host, options: &Options) -> Result<Option<Drill>> {
    let is_text = flags.field_separator.is_none() && !flags.json_output && !flags.metric_only && flags.format.is_none();
    let is_alone = flags.event.is_empty() && flags.detailed == 0 && flags.metrics.is_empty();
    let has_cgroups = !flags.cgroup.is_empty() || !flags.for_each_cgroup.is_empty();
    let is_one_total =
        options.split == Split::Whole && options.interval.is_none() && options.runs.is_some() && !has_cgroups;
    let Some(level) = flags.td_level.filter(|&level| level != 1 && is_text && is_alone && is_one_total) else {
        return Ok(None);
    };
    let tree = Tree::of(&host.catalog)?;
    let first = Vec::from_iter(tree.nodes.iter().filter(|node| node.level == 1).map(|node| node.info.clone()));
    let (events, metrics) = selection::events(flags, host, &options.target, &first)?;
    let can_count =
        metrics.iter().all(|it| it.formula.is_ok()) && events.iter().all(|it| host.quick_obstacle(it).is_none());
    let depth = if level == 0 { tree.depth() } else { level.min(tree.depth()) };
    Ok((!first.is_empty() && can_count).then(|| Drill::new(tree, depth)))
}

pub fn count(flags: &Stat, host: &Host, mut options: Options, mut drill: Drill, outcome: &mut Outcome) -> Result<()> {
    let mut log = Log::open(flags)?;
    options.control = flags.control.as_deref().map(Control::open).transpose()?;
    let mut progress = Progress::default();
    let counted = measure(flags, host, &mut options, &mut drill, &mut progress, outcome);
    if let Progress { runs: runs @ 1.., ref remarks } = progress {
        let (subject, target) = (&report::subject(&options), &target_for_record(&options));
        log.write(
            &DrillView {
                drill: &drill,
                catalog: &host.catalog,
                subject,
                target,
                runs,
                remarks,
                shows_all: flags.verbose > 0,
            }
            .text(),
        );
    }
    counted.and(log.failure.map_or(Ok(()), Err))?;
    let mut readings = drill.considered().filter_map(|node| drill.reading(node));
    match readings.find(|(_, row)| flags.strict && row.is_failure) {
        Some((metric, _)) => bail!("--strict was given, and there is no value for {}", metric.label),
        None => Ok(()),
    }
}

/// With `--exact`, each level is measured by itself, and only below the nodes that crossed their thresholds.
fn measure(
    flags: &Stat,
    host: &Host,
    options: &mut Options,
    drill: &mut Drill,
    progress: &mut Progress,
    outcome: &mut Outcome,
) -> Result<()> {
    let session = Session::start()?;
    while !outcome.was_told_to_end {
        let wanted = with_threshold_inputs(&drill.next_nodes(flags.exact), host);
        if wanted.is_empty() {
            break;
        }
        let metrics;
        (options.events, metrics) = selection::events(flags, host, &options.target, &wanted)?;
        let (mut passes, mut remarks) = (1, Remarks::new(&options.events));
        let mut listener = |update: Update| {
            match update {
                Update::Planned(plan) => passes = plan.passes.len(),
                Update::Total(summary) => {
                    progress.runs += passes * summary.elapsed_ns.runs as usize;
                    drill.add(&metrics, &summary.table);
                    summary.table.notes.iter().for_each(|note| remarks.add(note.clone()));
                    if !summary.regions.is_empty() {
                        remarks.add(Note::general("With -M TopdownL2 instead, each named region gets its own rows."));
                    }
                }
                Update::Note(note) => remarks.add(note.clone()),
                Update::Warning(text) => tell(&[text.into()]),
                _ => {}
            }
            std::ops::ControlFlow::Continue(())
        };
        session.count(host, options, &mut listener, outcome)?;
        let mut fresh = remarks.take_sentences();
        fresh.retain(|remark| !progress.remarks.contains(remark));
        progress.remarks.extend(fresh);
    }
    Ok(())
}

fn with_threshold_inputs(nodes: &[&Node], host: &Host) -> Vec<MetricInfo> {
    let inputs = nodes.iter().flat_map(|node| node.threshold_inputs(&host.resolver()));
    nodes.iter().map(|node| node.info.clone()).chain(inputs).collect()
}

fn target_for_record(options: &Options) -> String {
    let list = |ids: &[u32]| Vec::from_iter(ids.iter().map(u32::to_string)).join(",");
    match &options.target {
        Target::Command => {
            format!("-- {}", Vec::from_iter(options.command.iter().map(|word| shell_word(word.as_ref()))).join(" "))
        }
        Target::Processes(ids) => format!("-p {}", list(ids)),
        Target::Threads(ids) => format!("-t {}", list(ids)),
        Target::Cpus(Some(cpus)) => format!("-C {}", list(cpus)),
        Target::Cpus(None) | Target::AllThreads => "-a".into(),
    }
}
