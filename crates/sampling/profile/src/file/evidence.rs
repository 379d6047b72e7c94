//! Turns a file of samples into the evidence that a diagnosis takes: a fair draw of its samples,
//! and its precise accesses and branch records.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use indexmap::IndexSet;
use stallscope_evidence::{
    Context, Ending, Filter, Frame, Gap, ImageId, Limits, ModuleId, Obstacle, Recording, Run, Sample, Sampled, Slice,
    Source, StackId, State, ThreadId, Tick,
};
use stallscope_machine::{Arch, Caches, Cpu, Machine};
use stallscope_perf_data::{Attr, Error, Mode, flag, records};

use super::SampleFile;
use super::chain::Chains;
use super::history::{KERNEL, SpaceId};
use crate::hardware::Gatherer;
use crate::recorder::MOST_SAMPLES;
use crate::recorder::stacks::Stacks;
use crate::symbols::Wanted;

const MOST_TICKS: u64 = 400;
const SHORTEST_TICK_NS: u64 = 10_000_000;
const DEEPEST_STACK: usize = 64 + stallscope_inspect::python::DEEPEST;

/// A sample is kept if its lot is below a threshold, which gives each a chance in proportion to its period.
struct Drawn {
    lot: f64,
    period: u64,
    sample: Sample,
    frames: Vec<Frame>,
}

#[derive(Default)]
struct Draw {
    kept: Vec<Drawn>,
    threshold: Option<f64>,
    /// Running time by tick and thread.
    running_ns: BTreeMap<(u64, ThreadId), u64>,
    spaces: IndexSet<SpaceId>,
    hardware: Gatherer,
    facts: Sampled,
}

impl SampleFile {
    pub fn evidence(&self, filter: &Filter) -> Result<Recording, Error> {
        self.check(filter, false)?;
        // No real recording lasts a year, and the analysis adds times up.
        let elapsed_ns = (self.survey.span_ns.end - self.survey.span_ns.start).min(1 << 55);
        let tick_ns = elapsed_ns.div_ceil(MOST_TICKS).max(SHORTEST_TICK_NS);
        let Draw { mut kept, running_ns, spaces, hardware, facts, .. } = self.draw(filter, elapsed_ns, tick_ns)?;
        // A period that is still settling is short, and stands for less than the others.
        let mut periods = Vec::from_iter(kept.iter().map(|drawn| drawn.period));
        periods.sort_unstable();
        let typical = periods.get(periods.len() / 2).map_or(1.0, |&period| period.max(1) as f64);
        kept.retain(|drawn| drawn.lot * typical <= 2.0);
        kept.sort_by_key(|drawn| drawn.sample.time_ns);

        let mut stacks = Stacks::default();
        let mut samples =
            Vec::from_iter(kept.into_iter().map(|it| Sample { stack: stacks.intern(it.frames), ..it.sample }));
        samples.iter_mut().for_each(|sample| sample.stack = StackId::new(sample.stack.index() - 1));
        let (frames, stacks) = stacks.into_tables();
        let ticks = (0..=elapsed_ns / tick_ns).map(|tick| {
            let during = running_ns.range((tick, ThreadId::new(0))..(tick + 1, ThreadId::new(0)));
            let slices = during.map(|(&(_, thread), &running_ns)| Slice {
                thread,
                running_us: running_ns.min(2 * tick_ns) / 1000,
                queued_us: 0,
                system_us: 0,
                faults: 0,
                state: State::Runnable,
            });
            Tick { end_ns: elapsed_ns.min((tick + 1) * tick_ns), slices: slices.collect() }
        });
        let mut recording = Recording {
            run: self.run(facts),
            modules: self.library.modules(),
            images: Vec::new(),
            threads: self.history.tasks.iter().map(|task| task.thread.clone()).collect(),
            frames,
            stacks: stacks.into_values().collect(),
            samples,
            ticks: ticks.collect(),
            hardware: hardware.finish(self.samples_all_loads()),
            regions: Vec::new(),
            off_cpu: self.off_cpu().cloned(),
            ties: Default::default(),
        };
        let wanted = Wanted::of_each_module(&recording);
        let is_wanted = |module: ModuleId| !wanted[module.index()].addresses.is_empty();
        recording.images =
            spaces.into_iter().map(|space| self.history.image(space, &self.library, is_wanted)).collect();
        self.library.describe(&mut recording, self.arch());
        Ok(recording)
    }

    fn draw(&self, filter: &Filter, elapsed_ns: u64, tick_ns: u64) -> Result<Draw, Error> {
        let (mut draw, mut chains, mut latest) = (Draw::default(), Chains::new(self, filter), None);
        let (mut stream, mut chunk, events, timers) = (self.records()?, Vec::new(), &self.header.events, self.timers());
        let gigahertz = self.circumstances.machine.as_ref().map(Machine::core).unwrap_or_default().gigahertz;
        let described = self.sampled_events();
        let lots = foldhash::quality::FixedState::default();
        while stream.next_chunk(&mut chunk)? {
            for (event, sample) in records(&chunk).filter_map(|raw| events.sample(raw)) {
                let at = self.history.find(&sample, &mut latest).filter(|at| self.keeps(filter, &sample, at));
                let (Some(at), attr) = (at, &events.all[event].attr) else { continue };
                draw.facts.count += 1;
                let time_ns = sample.time_ns.saturating_sub(self.survey.span_ns.start).min(elapsed_ns);
                let (thread, image) = (at.task, ImageId::new(draw.spaces.insert_full(at.space).0));
                let locate = |space, address| self.history.locate(space, address, &self.library);
                let own = if sample.mode == Mode::Kernel { KERNEL } else { at.space };
                draw.hardware.access(&sample, described[event].is_time, || {
                    Some((time_ns, thread, image, locate(own, sample.ip)))
                });
                if !attr.has_branch_call_stack() {
                    draw.hardware.branches(sample.branches(), |address| Some(locate(at.space, address)));
                }
                // Process 0 is a CPU with nothing to do.
                if !timers[event] || sample.pid == 0 {
                    continue;
                }
                let running_ns = draw.running_ns.entry((time_ns / tick_ns, thread)).or_default();
                *running_ns = running_ns.saturating_add(time_of(attr, sample.period, gigahertz));
                draw.facts.has_time = true;
                draw.facts.has_kernel |= !attr.has(flag::EXCLUDE_KERNEL);
                draw.facts.is_exact |= sample.is_exact;
                let lot = lots.hash_one(draw.facts.count) as f64 / u64::MAX as f64 / sample.period.max(1) as f64;
                if draw.threshold.is_some_and(|threshold| lot >= threshold) {
                    continue;
                }
                let (steps, registers) = chains.of_user(&sample, attr, at.space);
                let frames = steps.iter().take(DEEPEST_STACK).map(|step| locate(step.space, step.address)).collect();
                let (ip, period) = (steps.first().map_or(0, |step| step.address), sample.period);
                let context = if sample.mode == Mode::User { Context::User } else { Context::Kernel };
                let (registers, stack) = (registers.unwrap_or_default(), StackId::new(0));
                let sample =
                    Sample { time_ns, running_ns: None, thread, image, context, ip, registers, stack, region: None };
                draw.kept.push(Drawn { lot, period, sample, frames });
                if draw.kept.len() > MOST_SAMPLES {
                    let (_, cut, _) =
                        draw.kept.select_nth_unstable_by(MOST_SAMPLES * 3 / 4, |a, b| a.lot.total_cmp(&b.lot));
                    draw.threshold = Some(cut.lot);
                    draw.kept.truncate(MOST_SAMPLES * 3 / 4);
                }
            }
        }
        Ok(draw)
    }

    /// Which events stand for time: the first that does, and its like on a hybrid CPU's other cores.
    fn timers(&self) -> Vec<bool> {
        let events = self.sampled_events();
        let samples = |index: usize| events[index].is_time && self.events()[index].attr.period > 0;
        let first = (0..events.len()).find(|&index| samples(index));
        let is_like = |first: usize, other: usize| {
            first == other
                || events[first].generic_name == events[other].generic_name
                    && events[first].scope != events[other].scope
        };
        (0..events.len()).map(|index| samples(index) && first.is_some_and(|first| is_like(first, index))).collect()
    }

    /// A threshold on latency, or an event for misses, leaves out the loads that hit.
    fn samples_all_loads(&self) -> bool {
        let mut with_sources =
            self.events().iter().filter(|it| it.attr.samples(stallscope_perf_data::sample_bit::DATA_SRC));
        let has_any = |name: &str, words: &[&str]| words.iter().any(|word| name.contains(word));
        with_sources.any(|event| {
            has_any(&event.name, &["ibs_op", "arm_spe"])
                && !has_any(&event.name, &["l3missonly", "ldlat", "min_latency", "event_filter"])
        })
    }

    fn run(&self, facts: Sampled) -> Run {
        let (features, known) = (&self.header.features, &self.circumstances);
        let mut caches = Caches::default();
        features.caches.iter().for_each(|(&level, size)| caches.add(level, size));
        let mut id = features.cpu_id.iter().flat_map(|id| id.split([',', '-']));
        let cpu = Cpu {
            arch: self.arch().unwrap_or(Arch::HOST),
            vendor: id.next().unwrap_or_default().into(),
            family: id.next().and_then(|number| number.parse().ok()),
            model: id.next().and_then(|number| number.parse().ok()),
            name: features.cpu_name.clone(),
            virtualized: false,
            passed_skid_check: None,
        };
        let has_pmu = self.events().iter().any(|event| event.attr.kind != Attr::SOFTWARE);
        let told = Machine {
            cpu,
            caches,
            kernel: features.kernel.clone().unwrap_or_default(),
            has_pmu,
            measured: None,
            core: None,
        };
        let mut flags =
            features.command.iter().take_while(|word| *word != "--").skip(2).filter(|word| word.starts_with('-'));
        let is_of_cpus = match known.machine {
            Some(_) => known.is_of_cpus,
            None => flags.any(|word| matches!(word.as_str(), "-a" | "-ag" | "-ga" | "--all-cpus" | "-C")),
        };
        let is_of_cpus = is_of_cpus || self.survey.threads.contains(&(0, 0));
        Run {
            command: self.command(),
            ending: known.ending.unwrap_or(Ending::Gone),
            machine: known.machine.clone().filter(|ours| Some(ours.cpu.arch) == self.arch()).unwrap_or(told),
            source: Source::File(Sampled { is_of_cpus, ..facts }),
            source_reason: (!facts.has_time).then(|| {
                let sampled = self.events().iter().filter(|event| !event.attr.is_dummy()).take(4);
                Obstacle::OtherEvents { events: sampled.map(|event| event.name.clone()).collect() }
            }),
            notes: self.notes().into_iter().map(Gap::Worded).collect(),
            usage: None,
            limits: Limits { cpus: known.cpus.or(features.cpus).unwrap_or(0), ..Limits::default() },
            sampled_until_ns: Default::default(),
            rests_ns: Vec::new(),
            lost_samples: self.survey.lost,
            counters: None,
            ranks: BTreeMap::new(),
        }
    }
}

/// Cycles that were sampled by count become time by the core's clock.
fn time_of(attr: &Attr, period: u64, gigahertz: f64) -> u64 {
    match () {
        () if attr.is_clock() => period,
        () if attr.has(flag::FREQUENCY) => (1_000_000_000 / attr.period.max(1)).min(period),
        () => (period as f64 / gigahertz) as u64,
    }
}
