//! Every sample by itself, in order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::rc::Rc;

use foldhash::HashMap;
use stallscope_evidence::profile::{Label, Single};
use stallscope_evidence::{Filter, ModuleId};
use stallscope_perf_data::{Error, Raw, Sample, kind, records, sample_bit};

use super::SampleFile;
use super::chain::{Chains, Step};
use super::events::Readings;
use super::survey::BLOCK;
use crate::hardware::level_of;
use crate::symbols::Namer;

/// Samples wait until no earlier one can follow, which for a real file is about one ring for each CPU.
const MOST_WAITING_BYTES: usize = 512 << 20;
const MOST_LABELS: usize = 1 << 18;

#[derive(Default)]
struct Labels {
    namers: HashMap<ModuleId, Namer>,
    known: HashMap<Step, Rc<Label>>,
}

impl SampleFile {
    /// An error from `visit` ends it, and is returned as the inner one.
    pub fn each_single(
        &self,
        filter: &Filter,
        mut visit: impl FnMut(&Single, &Sample) -> io::Result<()>,
    ) -> Result<io::Result<()>, Error> {
        self.check(filter, false)?;
        let (mut chains, mut labels, mut readings) =
            (Chains::new(self, filter), Labels::default(), Readings::default());
        let (events, mut latest) = (&self.header.events, None);
        self.in_order(|raw| {
            let Some((event, sample)) = events.sample(raw) else { return Ok(()) };
            let mut periods = Vec::new();
            readings.each_period(events, event, &sample, |event, period| periods.push((event, period)));
            let at = self.history.find(&sample, &mut latest).filter(|at| self.keeps(filter, &sample, at));
            let (Some(at), attr) = (at, &events.all[event].attr) else { return Ok(()) };
            let frames = Vec::from_iter(chains.of(&sample, attr, at.space).iter().map(|&step| labels.of(step, self)));
            let (level, has_stack) = (sample.data_source.and_then(level_of), attr.samples(sample_bit::CALLCHAIN));
            periods.into_iter().try_for_each(|(event, period)| {
                visit(&Single { thread: at.name, event, period, level, has_stack, frames: &frames }, &sample)
            })
        })
    }

    fn in_order(&self, mut visit: impl FnMut(Raw) -> io::Result<()>) -> Result<io::Result<()>, Error> {
        let (mut stream, mut chunk) = (self.records()?, Vec::new());
        let (mut waiting, mut bytes, mut seen) = (BinaryHeap::new(), 0, 0);
        loop {
            let has_more = stream.next_chunk(&mut chunk)?;
            for raw in records(&chunk).filter(|raw| raw.kind == kind::SAMPLE) {
                let time_ns = self.header.events.stamp_of_sample(raw).map_or(0, |(.., time_ns)| time_ns);
                waiting.push(Reverse((time_ns, seen, raw.misc, raw.body.to_vec())));
                (seen, bytes) = (seen + 1, bytes + raw.size() + 64);
            }
            let horizon = self.survey.horizons_ns.get((seen / BLOCK) as usize).filter(|_| has_more);
            while waiting.peek().is_some_and(|Reverse((time_ns, ..))| {
                horizon.is_none_or(|h| time_ns <= h) || bytes > MOST_WAITING_BYTES
            }) && let Some(Reverse((_, _, misc, body))) = waiting.pop()
            {
                let raw = Raw { kind: kind::SAMPLE, misc, body: &body };
                bytes -= raw.size() + 64;
                if let Err(error) = visit(raw) {
                    return Ok(Err(error));
                }
            }
            if !has_more {
                return Ok(Ok(()));
            }
        }
    }
}

impl Labels {
    fn of(&mut self, step: Step, SampleFile { history, library, .. }: &SampleFile) -> Rc<Label> {
        if self.known.len() > MOST_LABELS {
            self.known.clear();
        }
        let label = self.known.entry(step).or_insert_with(|| {
            let (frame, after) = (history.locate(step.space, step.address, library), u64::from(step.is_return));
            let module = &library.entries[frame.module.index()].module;
            let scripted = module.source_at(frame.address).first().filter(|_| module.is_script());
            let namer = self.namers.entry(frame.module).or_insert_with(|| library.namer(frame.module));
            Rc::new(Label {
                offset: history
                    .file_offset(step.space, step.address, library)
                    .unwrap_or(step.address)
                    .wrapping_add(after),
                symbol: match scripted {
                    Some(source) => source.function.as_deref().map(|name| (name.into(), 0)),
                    None => namer.symbol_at(frame.address).map(|(name, start)| (name, frame.address - start + after)),
                },
                module: scripted
                    .and_then(|it| Some(format!("{}:{}", it.file.as_ref()?, it.line?)))
                    .unwrap_or_else(|| library.path_as_perf_has_it(frame.module)),
            })
        });
        Rc::clone(label)
    }
}
