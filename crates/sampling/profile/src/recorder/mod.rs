//! Builds a recording from events as they arrive, in bounded memory. Every source feeds this.

mod code;
mod finish;
mod goroutines;
mod labels;
mod machines;
mod readings;
mod sightings;
pub(crate) mod stacks;
mod thinning;
mod ties;
pub(crate) mod timeline;
mod unwinding;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::SystemTime;

use code::CodeKeeper;
use goroutines::Goroutines;
use labels::Labels;
use machines::Machines;
use readings::Readings;
use sightings::{Sampled, Sightings};
use stacks::Stacks;
use stallscope_evidence::{
    Context, Image, ImageId, Lifetime, Mapping, NamedRegion, OffCpuSums, Region, Sample, StackId, Thread, ThreadId,
    Tick,
};
use stallscope_machine::Arch;
use stallscope_perf_data::Map;
use stallscope_runtimes::{CPYTHON, task_register};
use thinning::Thinning;
use ties::TieKeeper;
use timeline::Timeline;

use crate::hardware::Gatherer;
use crate::library::Provenance;
use crate::target::Roots;
use crate::unwind::{self, StackCopy, UnwindStart, Unwinder};
use crate::{Debuginfod, Library, Search};

pub use thinning::SAMPLING_WINDOW_NS;

pub(crate) const MOST_SAMPLES: usize = 32_000;

pub struct RawSample<'a> {
    pub time_ns: u64,
    pub running_ns: Option<u64>,
    pub pid: u32,
    pub thread: ThreadId,
    pub context: Context,
    pub ip: u64,
    pub registers: Box<[u64]>,
    pub stack: StackCopy<'a>,
}

/// Identifiers are never reused while recording; `finish` renumbers those still needed.
pub struct Recorder {
    arch: Arch,
    library: Library,
    unwinder: Unwinder,
    code: CodeKeeper,
    roots: Roots,
    since: SystemTime,
    images: BTreeMap<ImageId, Image>,
    current_images: HashMap<u32, ImageId>,
    threads: BTreeMap<ThreadId, Thread>,
    identifiers_issued: usize,
    stacks: Stacks,
    samples: Vec<Sample>,
    samples_seen: u64,
    thinning: Thinning,
    hardware: Gatherer,
    samples_all_loads: bool,
    timeline: Timeline,
    labels: Labels,
    machines: Machines,
    goroutines: Goroutines,
    readings: Readings,
    sightings: Sightings,
    /// These processes have mapped an interpreter, and nobody has asked yet.
    new_interpreters: Vec<u32>,
    latest_ns: u64,
    pub off_cpu: OffCpuSums,
    pub ties: TieKeeper,

    /// Stacks that sums may yet name.
    held_stacks: HashSet<StackId>,
    /// Table entries left after the last sweep for unused ones.
    entries_after_sweep: usize,
}

impl Recorder {
    pub fn new(arch: Arch, debuginfod: Debuginfod) -> Self {
        let brief_threads = Thread { name: "brief threads".into(), ..Thread::default() };
        let mut ties = TieKeeper::default();
        ties.lifetimes.insert(timeline::BRIEF_THREADS, Lifetime::default());
        Self {
            arch,
            library: Library::empty(Search { debuginfod, ..Search::default() }, Provenance::default()),
            unwinder: Unwinder::new(arch),
            code: CodeKeeper::default(),
            roots: Roots::default(),
            since: SystemTime::now(),
            images: BTreeMap::new(),
            current_images: HashMap::new(),
            threads: BTreeMap::from([(timeline::BRIEF_THREADS, brief_threads)]),
            identifiers_issued: 0,
            stacks: Stacks::default(),
            samples: Vec::new(),
            samples_seen: 0,
            thinning: Thinning::default(),
            hardware: Gatherer::default(),
            samples_all_loads: false,
            timeline: Timeline::default(),
            labels: Labels::default(),
            machines: Machines::default(),
            goroutines: Goroutines::default(),
            readings: Readings::default(),
            sightings: Sightings::default(),
            new_interpreters: Vec::new(),
            latest_ns: 0,
            off_cpu: OffCpuSums::default(),
            ties,

            held_stacks: HashSet::new(),
            entries_after_sweep: 0,
        }
    }

    /// The thread must have a slice in every tick until one says that it exited.
    pub fn add_thread(&mut self, thread: Thread, lifetime: Lifetime) -> ThreadId {
        let id = ThreadId::new(self.issue_identifier());
        self.threads.insert(id, thread);
        self.ties.lifetimes.insert(id, lifetime);
        id
    }

    pub fn thread_mut(&mut self, id: ThreadId) -> Option<&mut Thread> {
        self.threads.get_mut(&id)
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        let inherited = self.current_images.get(&parent).and_then(|id| self.images.get(id)).cloned();
        self.start_image(Image { pid: child, ..inherited.unwrap_or_default() });
    }

    pub fn exec(&mut self, pid: u32) {
        self.exit(pid);
        self.start_image(Image { pid, ..Image::default() });
    }

    pub fn exit(&mut self, pid: u32) {
        self.current_images.remove(&pid);
        self.machines.forget(pid);
        self.goroutines.forget(pid);
    }

    pub fn map_code(&mut self, pid: u32, entry: &Map) {
        let module = self.library.add_live(pid, entry, &mut self.roots, self.since);
        let is_interpreter = CPYTHON.owns(self.library.entries[module.index()].module.file_name());
        self.new_interpreters.extend(is_interpreter.then_some(pid));
        let Map { start, end, file_offset, .. } = *entry;
        let mapping =
            Mapping { start, end, file_offset, module, bias: self.library.bias(module, start, end, file_offset) };
        let mappings = &mut self.image_of(pid).1.mappings;
        mappings.retain(|earlier| earlier.start < mapping.start || mapping.end < earlier.end);
        mappings.push(mapping);
    }

    pub fn take_new_interpreters(&mut self) -> Vec<u32> {
        std::mem::take(&mut self.new_interpreters)
    }

    pub fn has_code_at(&self, pid: u32, address: u64) -> bool {
        let image = self.current_images.get(&pid).and_then(|id| self.images.get(id));
        image.is_some_and(|image| unwind::locate(&image.mappings, address).is_some())
    }

    pub fn current_image(&self, pid: u32) -> Option<ImageId> {
        self.current_images.get(&pid).copied()
    }

    pub fn set_regions(&mut self, pid: u32, regions: Vec<Region>) {
        self.image_of(pid).1.regions = regions;
    }

    /// Whether samples taken at this time can still be kept. Sources rest while they cannot.
    pub fn wants_samples_at(&self, time_ns: u64) -> bool {
        self.thinning.keeps_any(time_ns)
    }

    pub fn samples_seen(&self) -> u64 {
        self.samples_seen
    }

    /// Ticks shorter than this would be merged.
    pub fn tick_length_ns(&self) -> u64 {
        self.timeline.shortest_tick_ns()
    }

    pub fn sample(&mut self, raw: RawSample) {
        let RawSample { time_ns, running_ns, pid, thread, context, ip, registers, stack } = raw;
        self.samples_seen += 1;
        if !self.thinning.keeps(time_ns, thread) {
            return;
        }
        self.latest_ns = self.latest_ns.max(time_ns);
        let (image, frames) = self.unwind_in(pid, UnwindStart::of_sample(self.arch, ip, &registers), stack);
        if let Some(&leaf) = frames.first() {
            if self.library.go_table(leaf.module).is_some() {
                self.goroutines.follow(pid, registers[task_register(self.arch == Arch::Arm64)]);
            }
            self.code.keep(&mut self.library, pid, leaf);
        }
        let mappings = &self.images[&image].mappings[..];
        let sampled = Sampled { pid, image: (image, mappings), frames: &frames, ip, registers: &registers, stack };
        self.sightings.consider(self.arch, &self.library, sampled);
        let stack = self.stacks.intern(frames);
        let region = self.threads.get(&thread).and_then(|thread| self.labels.at(thread.tid, time_ns));
        self.samples.push(Sample { time_ns, running_ns, thread, image, context, ip, registers, stack, region });
        while self.samples.len() > MOST_SAMPLES && self.thinning.halve() {
            self.samples.retain(|sample| self.thinning.keeps(sample.time_ns, sample.thread));
            self.readings.retain(|time_ns, thread| self.thinning.keeps(time_ns, thread));
        }
    }

    pub fn forget_samples(&mut self) {
        self.samples.clear();
    }

    /// Takes a sample that has a data address or branch records.
    pub fn hardware_sample(&mut self, time_ns: u64, thread: ThreadId, sample: &stallscope_perf_data::Sample) {
        let image = self.image_of(sample.pid).0;
        let locate = |address| unwind::locate(&self.images[&image].mappings, address);
        self.hardware.access(sample, false, || Some((time_ns, thread, image, locate(sample.ip)?)));
        self.hardware.branches(sample.branches(), locate);
    }

    /// Whether the accesses are a fair draw of all loads.
    pub fn set_all_loads_are_sampled(&mut self, are_sampled: bool) {
        self.samples_all_loads = are_sampled;
    }

    /// `labeller` gives a number for the region that a thread was in, which `name_region` explains at the end.
    pub fn label_with(&mut self, labeller: impl FnMut(u32, u64) -> Option<u32> + 'static) {
        self.labels.labeller = Some(Box::new(labeller));
    }

    pub fn name_region(&mut self, region: NamedRegion, labels: Vec<u32>) {
        self.labels.name(region, labels);
    }

    pub fn tick(&mut self, tick: Tick) {
        for (thread, state) in tick.slices.iter().filter_map(|it| Some((self.threads.get(&it.thread)?, it.state))) {
            self.labels.look(thread.tid, tick.end_ns, state, state.call().and_then(|call| self.ties.call(call)));
        }
        self.latest_ns = self.latest_ns.max(tick.end_ns);
        self.look_at_goroutines(tick.end_ns);
        self.timeline.push(tick);
        let entries = |recorder: &Self| {
            recorder.images.len() + recorder.threads.len() + recorder.stacks.len() + recorder.ties.len()
        };
        if entries(self) > 10_000 + self.entries_after_sweep * 3 / 2 {
            self.drop_unused();
            self.entries_after_sweep = entries(self);
        }
    }

    fn issue_identifier(&mut self) -> usize {
        self.identifiers_issued += 1;
        self.identifiers_issued
    }

    fn start_image(&mut self, image: Image) -> ImageId {
        let id = ImageId::new(self.issue_identifier());
        self.current_images.insert(image.pid, id);
        self.images.insert(id, image);
        id
    }

    fn image_of(&mut self, pid: u32) -> (ImageId, &mut Image) {
        let current = self.current_images.get(&pid).copied();
        let id = current.unwrap_or_else(|| self.start_image(Image { pid, ..Image::default() }));
        (id, self.images.entry(id).or_default())
    }

    fn drop_unused(&mut self) {
        let slices = || self.timeline.ticks().iter().flat_map(|tick| &tick.slices);
        let blocked = slices().filter_map(|slice| slice.state.stack());
        let blocked = blocked.chain(self.off_cpu.stacks()).chain(self.held_stacks.iter().copied());
        let blocked = blocked.chain(self.goroutines.parked.iter().map(|parked| parked.stack));
        self.stacks.retain(&self.samples.iter().map(|sample| sample.stack).chain(blocked).collect());

        let sampled = self.samples.iter().map(|sample| (sample.thread, sample.image));
        let accessed = self.hardware.accesses.iter().map(|access| (access.thread, access.image));
        let (mut threads, mut images): (HashSet<_>, HashSet<_>) = sampled.chain(accessed).unzip();
        threads.extend(slices().map(|slice| slice.thread));
        let leaders = Vec::from_iter(threads.iter().filter_map(|id| self.ties.lifetimes.get(id)?.leader));
        threads.extend(leaders.into_iter().chain([timeline::BRIEF_THREADS]));
        self.threads.retain(|id, _| threads.contains(id));
        self.ties.retain(&slices().filter_map(|slice| slice.state.call()).collect(), &threads);

        images.extend(self.current_images.values().copied().chain(self.ties.images()));
        self.images.retain(|id, _| images.contains(id));
    }
}
