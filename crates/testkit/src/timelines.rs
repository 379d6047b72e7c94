//! Builds the evidence of programs that are too wide to run here, from what each thread does in turn.

use stallscope_evidence::{
    Code, Context, Ending, Frame, FrameId, Image, ImageId, Lifetime, Limits, Module, ModuleId, Recording, Run, Sample,
    Slice, Source, SourceFrame, StackId, State, Thread, ThreadId, Tick, Wait,
};
use stallscope_machine::{Arch, Caches, Cpu, Machine};

const MILLISECOND_NS: u64 = 1_000_000;
/// It shares no factor with a round number of milliseconds, so looks do not keep finding the same phase.
const TICK_MS: u64 = 7;
const FUNCTION_BYTES: u64 = 0x100;
/// This is `div rcx; inc rbx; jmp` back, a loop whose samples plainly show computing.
const DIVIDING: &[u8] = b"\x48\xf7\xf1\x48\xff\xc3\xeb\xf8";
/// This is `pause; cmp dword [rdi], 0; je` back.
const SPINNING: &[u8] = b"\xf3\x90\x83\x3f\x00\x74\xf9";

/// What a thread does for a while. The text names the program's function in which it does so.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doing {
    Work(&'static str),
    Spin(&'static str),
    Block(Wait, &'static str),
    /// It is ready to run, and has no CPU.
    Queue,
}

pub struct Timeline {
    cpus: u32,
    milliseconds: u64,
    /// Each thread repeats its steps, which last the given milliseconds, until the run ends.
    threads: Vec<Vec<(u64, Doing)>>,
}

impl Timeline {
    pub fn new(cpus: u32, milliseconds: u64) -> Self {
        Self { cpus, milliseconds, threads: Vec::new() }
    }

    /// Adds `count` threads, each with the steps that `steps` gives for its number. The first of all is the main one.
    pub fn threads(mut self, count: u32, steps: impl Fn(u32) -> Vec<(u64, Doing)>) -> Self {
        self.threads.extend((0..count).map(steps));
        self
    }

    /// Returns what timer samples and looks at /proc would have kept of it.
    pub fn record(&self) -> Recording {
        let mut functions: Vec<Doing> = Vec::new();
        for (_, doing) in self.threads.iter().flatten() {
            functions.extend((!functions.contains(doing)).then_some(doing));
        }
        let stack_of = |doing| StackId::new(functions.iter().position(|&it| it == doing).expect("a listed step"));
        let frames = Vec::from_iter(functions.iter().enumerate().map(|(index, doing)| {
            let after_first_instruction = if matches!(doing, Doing::Spin(_)) { 2 } else { 3 };
            Frame { module: ModuleId::new(0), address: start_of(index) + after_first_instruction }
        }));
        let instants = (0..self.milliseconds).flat_map(|time| (0..self.threads.len()).map(move |it| (time, it)));
        let samples = instants.filter_map(|(time_ms, thread)| {
            let stack = Some(self.at(thread, time_ms)).filter(|it| it.is_running()).map(stack_of)?;
            Some(sample(time_ms * MILLISECOND_NS + thread as u64, thread, stack, frames[stack.index()].address))
        });
        let ticks = (0..self.milliseconds).step_by(TICK_MS as usize).map(|start_ms| {
            let end_ms = self.milliseconds.min(start_ms + TICK_MS);
            let slices = (0..self.threads.len()).map(|thread| self.slice(thread, start_ms..end_ms, stack_of));
            Tick { end_ns: end_ms * MILLISECOND_NS, slices: slices.collect() }
        });
        Recording {
            run: run(self.cpus),
            modules: vec![program(&functions)],
            images: vec![Image { pid: 1, ..Image::default() }],
            threads: (1..=self.threads.len() as u32).map(|tid| Thread { pid: 1, tid, name: String::new() }).collect(),
            stacks: (0..frames.len()).map(|frame| [FrameId::new(frame)].into()).collect(),
            samples: samples.collect(),
            ticks: ticks.collect(),
            frames,
            hardware: Default::default(),
            regions: Vec::new(),
            off_cpu: None,
            ties: Default::default(),
        }
    }

    /// Returns the same with the threads' lifetimes, so that its critical path is followed.
    pub fn record_with_ties(&self) -> Recording {
        let mut recording = self.record();
        let lifetime = |thread| {
            let leader = (thread > 0).then_some(ThreadId::new(0));
            Lifetime { leader, starter: leader, ..Lifetime::default() }
        };
        recording.ties.lifetimes = (0..self.threads.len()).map(lifetime).collect();
        recording
    }

    fn at(&self, thread: usize, time_ms: u64) -> Doing {
        let mut left_ms = time_ms % self.threads[thread].iter().map(|(length_ms, _)| length_ms).sum::<u64>();
        for &(length_ms, doing) in &self.threads[thread] {
            if left_ms < length_ms {
                return doing;
            }
            left_ms -= length_ms;
        }
        unreachable!("the time lies within one round of steps")
    }

    fn slice(&self, thread: usize, during_ms: std::ops::Range<u64>, stack_of: impl Fn(Doing) -> StackId) -> Slice {
        let time_us = |is: fn(Doing) -> bool| 1000 * during_ms.clone().filter(|&at| is(self.at(thread, at))).count();
        let state = match self.at(thread, during_ms.end - 1) {
            doing @ Doing::Block(wait, _) => State::Blocked(wait, Some(stack_of(doing))),
            _ => State::Runnable,
        };
        let [running_us, queued_us] = [Doing::is_running, |it| it == Doing::Queue].map(|is| time_us(is) as u64);
        Slice { thread: ThreadId::new(thread), running_us, queued_us, system_us: 0, faults: 0, state }
    }
}

impl Doing {
    fn is_running(self) -> bool {
        matches!(self, Self::Work(_) | Self::Spin(_))
    }
}

fn start_of(function: usize) -> u64 {
    (1 + function as u64) * FUNCTION_BYTES
}

fn sample(time_ns: u64, thread: usize, stack: StackId, ip: u64) -> Sample {
    let (thread, image, registers) = (ThreadId::new(thread), ImageId::new(0), [0; 16].into());
    Sample { time_ns, running_ns: None, thread, image, context: Context::User, ip, registers, stack, region: None }
}

fn program(functions: &[Doing]) -> Module {
    let mut module = Module { path: "/program".into(), ..Module::default() };
    for (index, &doing) in functions.iter().enumerate() {
        let (name, code) = match doing {
            Doing::Work(name) | Doing::Block(_, name) => (name, DIVIDING),
            Doing::Spin(name) => (name, SPINNING),
            Doing::Queue => continue,
        };
        let (start, source) =
            (start_of(index), vec![SourceFrame { function: Some(name.into()), ..Default::default() }]);
        module.code.insert(start, Code(code.into()));
        module.source.extend((start..start + code.len() as u64).map(|address| (address, source.clone())));
    }
    module
}

/// Returns a run with kernel samples that ended well, on a typical x86-64 machine whose skid was checked.
pub fn run(cpus: u32) -> Run {
    let (vendor, family, model, name) = Default::default();
    let cpu =
        Cpu { arch: Arch::X86_64, vendor, family, model, name, virtualized: false, passed_skid_check: Some(true) };
    let caches = Caches { level1_data: Some(32 << 10), level2: Some(1 << 20), last_level: Some(32 << 20) };
    Run {
        command: Vec::new(),
        ending: Ending::Exited(0),
        machine: Machine { cpu, caches, kernel: String::new(), has_pmu: false, measured: None, core: None },
        source: Source::Perf { kernel_samples: true },
        source_reason: Default::default(),
        notes: Vec::new(),
        usage: None,
        limits: Limits { cpus, ..Limits::default() },
        lost_samples: 0,
        sampled_until_ns: Default::default(),
        rests_ns: Vec::new(),
        counters: None,
        ranks: Default::default(),
    }
}
