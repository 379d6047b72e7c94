//! Every sample, as `perf script` lays it out or as CSV.

use std::io::{self, Write};

use stallscope_evidence::Level;
use stallscope_evidence::profile::{Label, Single};
use stallscope_perf_data::{Branch, Event, Sample, sample_bit};

use crate::data::cell;
use crate::printable;

const COLUMNS: [&str; 16] = [
    "time",
    "pid",
    "tid",
    "thread",
    "cpu",
    "event",
    "period",
    "ip",
    "function",
    "module",
    "address",
    "weight",
    "data_source",
    "level",
    "branches",
    "stack",
];

pub struct Script<'a> {
    events: &'a [Event],
    /// Padded to one width.
    names: Vec<String>,
}

impl<'a> Script<'a> {
    pub fn new(events: &'a [Event]) -> Self {
        let width = events.iter().map(|event| event.name.len()).max().unwrap_or(0).min(200);
        Self { events, names: events.iter().map(|event| format!("{:>width$}", printable(&event.name))).collect() }
    }

    /// With the address, data source, weight and branches that `perf script -F +addr,...` adds.
    pub fn write(&self, out: &mut impl Write, single: &Single, sample: &Sample) -> io::Result<()> {
        let (thread, width) = (printable(single.thread), if single.has_stack { 0 } else { 16 });
        write!(out, "{thread:>width$} {:>5} ", sample.tid as i32)?;
        sample.cpu.map_or(Ok(()), |cpu| write!(out, "[{cpu:03}] "))?;
        if self.events[single.event].attr.samples(sample_bit::TIME) {
            write!(out, "{:>5}.{:06}: ", sample.time_ns / 1_000_000_000, sample.time_ns % 1_000_000_000 / 1000)?;
        }
        write!(out, "{:>10} {}: ", single.period, self.names[single.event])?;
        sample.address.map_or(Ok(()), |address| write!(out, "{address:>16x}"))?;
        let level = single.level.map_or("N/A", Level::name);
        sample.data_source.map_or(Ok(()), |source| write!(out, "{source:>16x} |LVL {level}|"))?;
        sample.weight.map_or(Ok(()), |weight| write!(out, "{weight:>16}"))?;
        match single.has_stack {
            true => {
                single.frames.iter().try_for_each(|label| write!(out, "\n\t{:>16x} {}", label.offset, named(label)))?
            }
            false => write!(out, " {:>16x} {}", sample.ip, named(&single.frames[0]))?,
        }
        out.write_all(if single.has_stack { b"\n" } else { b"" })?;
        sample.branches().try_for_each(|branch| write!(out, " {} ", entry(branch)))?;
        writeln!(out)
    }
}

fn named(label: &Label) -> String {
    printable(&match &label.symbol {
        Some((name, offset)) => format!("{name}+{offset:#x} ({})", label.module),
        None => format!("[unknown] ({})", label.module),
    })
}

fn entry(Branch { from, to, mispredicted, in_transaction, aborts, cycles, .. }: Branch) -> String {
    let outcome = mispredicted.map_or('-', |is_missed| if is_missed { 'M' } else { 'P' });
    let [transaction, abort] =
        [(in_transaction, 'X'), (aborts, 'A')].map(|(is_set, mark)| if is_set { mark } else { '-' });
    format!("{from:#x}/{to:#x}/{outcome}/{transaction}/{abort}/{cycles}/")
}

pub struct Sheet<'a, W: Write> {
    events: &'a [Event],
    writer: csv::Writer<W>,
}

impl<'a, W: Write> Sheet<'a, W> {
    pub fn new(events: &'a [Event], out: W) -> io::Result<Self> {
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(COLUMNS).map_err(plain).map(|()| Self { events, writer })
    }

    pub fn write(&mut self, single: &Single, sample: &Sample) -> io::Result<()> {
        let function = |label: &Label| label.symbol.as_ref().map(|(name, _)| name.clone());
        let (leaf, event) = (&single.frames[0], &self.events[single.event]);
        let stack = single.frames.iter().rev().filter(|_| single.has_stack);
        let hex = |value: Option<u64>| value.map(|value| format!("{value:#x}"));
        let time = format!("{}.{:09}", sample.time_ns / 1_000_000_000, sample.time_ns % 1_000_000_000);
        let row: [Option<String>; COLUMNS.len()] = [
            event.attr.samples(sample_bit::TIME).then_some(time),
            Some((sample.pid as i32).to_string()),
            Some((sample.tid as i32).to_string()),
            Some(cell(single.thread)),
            sample.cpu.map(|cpu| cpu.to_string()),
            Some(cell(&event.name)),
            Some(single.period.to_string()),
            hex(Some(sample.ip)),
            function(leaf).map(|name| cell(&name)),
            Some(cell(&leaf.module)),
            hex(sample.address),
            sample.weight.map(|weight| weight.to_string()),
            hex(sample.data_source),
            single.level.map(|level| level.name().into()),
            Some(Vec::from_iter(sample.branches().map(entry)).join(" ")),
            Some(cell(&Vec::from_iter(stack.map(|label| function(label).unwrap_or("[unknown]".into()))).join(";"))),
        ];
        self.writer.write_record(row.map(Option::unwrap_or_default)).map_err(plain)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Keeps the kind, by which a closed pipe is known.
fn plain(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
