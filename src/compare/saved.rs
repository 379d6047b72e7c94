//! Reads two recordings, and compares those of `diagnose`, which have the whole run.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use stallscope_evidence::{Ending, Recording};
use stallscope_perf_data::MAGIC;
use stallscope_verdict::comparison::{Changes, Series, Unit};
use stallscope_verdict::study::Study;
use stallscope_views::comparison::ComparisonReport;
use stallscope_views::wording::describe_ending;

use super::Compare;
use super::series::{add_pair, usual_series, usual_values};
use crate::recorded::{Recorded, Symbols, open_file};

pub fn is_recording(path: &Path) -> bool {
    let is_stored = path != "-" && (path.is_file() || path.is_dir());
    is_stored && crate::input_file::open(path).is_ok_and(|(_, front)| front == MAGIC)
}

pub fn read(flags: &Compare) -> Result<[Recorded; 2]> {
    let Compare { event, metrics, repeats, .. } = flags;
    let runs_again = !(event.is_empty() && metrics.is_empty()) || repeats.prepare.is_some();
    ensure!(!runs_again, "recordings are not run again, so -e, -M and --prepare need two commands");
    let [a, b] = [&flags.a, &flags.b].map(|side| {
        let read = open_file(side.as_ref()).and_then(|file| Recorded::read(file, &Symbols::default(), true));
        read.with_context(|| format!("cannot read {}", side.display()))
    });
    Ok([a?, b?])
}

pub fn compare(flags: &Compare, runs: [&Recording; 2]) -> Result<ComparisonReport> {
    let counted = BTreeSet::from_iter(runs.iter().flat_map(|it| &it.run.counters).flat_map(|it| it.metrics.keys()));
    let mut series = usual_series();
    series.extend(counted.iter().map(|name| Series::new(name, Unit::Other(String::new()))));
    let values = runs.each_ref().map(|it| {
        let metric =
            |name: &&String| it.run.counters.as_ref().and_then(|all| all.metric(name)).ok_or("one run lacks it".into());
        usual_values(it.elapsed_ns(), it.run.usage, it.run.limits.peak_resident_bytes)
            .into_iter()
            .chain(counted.iter().map(metric))
            .collect()
    });
    add_pair(&mut series, values);

    let mut notes = vec!["One run of each gives no interval. For that, compare the commands.".to_owned()];
    for (side, Recording { run, .. }) in ["A", "B"].iter().zip(runs) {
        notes.extend(describe_ending(run.ending).map(|how| format!("{side} {how}.")));
        notes.extend(
            (run.usage.is_none() || run.ending == Ending::StillRunning)
                .then(|| format!("Only a part of {side} was watched, so its time is that of the watch.")),
        );
    }
    let [a, b] = runs.each_ref().map(|it| (&it.run.machine.cpu.name, it.run.machine.cpu.model, it.run.limits.cpus));
    notes.extend((a != b).then(|| "They ran on different CPUs, or different numbers of them.".into()));
    let accounts = runs.each_ref().map(|it| Study::of(it).account(1, 0));
    flags.conclude(
        series,
        Changes::between([0, 1].map(|side| (&accounts[side], runs[side].elapsed_ns() as f64 / 1e9))),
        notes,
    )
}
