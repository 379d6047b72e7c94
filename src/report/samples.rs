//! The forms of `report` that take each sample by itself.

use std::io;

use anyhow::{Context, Result, ensure};
use stallscope_perf_data::sample_bit;
use stallscope_profile::SampleFile;
use stallscope_views::profile::losses;
use stallscope_views::profile::samples::{Script, Sheet};
use stallscope_views::profile::trace::Trace;

use super::Choice;
use crate::output::{Format, Outlet};
use crate::recorded::open_file;

/// Returns the notes.
pub(super) fn write(choice: &Choice, outlet: &Outlet, has_header: bool) -> Result<Vec<String>> {
    let opened = open_file(&choice.input).and_then(|file| Ok(SampleFile::open(file, choice.symbols.search())?));
    let (samples, filter) =
        (opened.with_context(|| format!("cannot read {}", choice.input.display()))?, choice.filter());
    ensure!(
        !filter.off_cpu || outlet.format != Format::Perfetto,
        "blocked time is kept as sums, which a trace cannot show; use -o FILE.svg"
    );
    let has_times = samples.events().iter().any(|event| event.attr.samples(sample_bit::TIME));
    ensure!(
        has_times || outlet.format != Format::Perfetto,
        "its samples have no times; `perf record` adds them with -T"
    );
    outlet.stream(|mut out| match outlet.format {
        Format::Csv => {
            let mut sheet = Sheet::new(samples.events(), out)?;
            samples.each_single(&filter, |single, sample| sheet.write(single, sample)).map_err(io::Error::other)??;
            sheet.finish()
        }
        Format::Perfetto => {
            let (mut trace, events) = (Trace::new(out)?, samples.sampled_events());
            // One thread cannot show the stacks of two events at once.
            let shown = events.iter().find(|event| event.is_time).or(events.first()).map(|event| &event.generic_name);
            let added = samples.each_single(&filter, |single, sample| match &events[single.event] {
                event if Some(&event.generic_name) == shown => trace.add(single, sample, event.is_clock),
                _ => Ok(()),
            });
            added.map_err(io::Error::other)?.and_then(|()| trace.finish())
        }
        _ => {
            out.write_all(if has_header { super::header::of_samples(&samples) } else { String::new() }.as_bytes())?;
            let script = Script::new(samples.events());
            samples
                .each_single(&filter, |single, sample| script.write(&mut out, single, sample))
                .map_err(io::Error::other)?
        }
    })?;
    let (lost, throttled) = samples.losses();
    Ok([losses(lost, throttled), samples.notes()].concat())
}
