//! Asks the kernel's driver for events exactly as they are written, to learn its rules.
//!
//! `doctor --report` keeps the answers, and the tests hold their stand-in for the kernel to them.

use stallscope_catalog::CpuId;
use stallscope_event_syntax::{Event, Levels, Modifiers};
use stallscope_perf_abi::{branch_bit, read_bit, sample_bit};
use stallscope_perf_sys::{Counter, Kernel, Layout, Request, Site};

use crate::Host;

/// The kernel rotates groups every 1 to 4 ms.
const SEVERAL_TURNS_NS: u64 = 20_000_000;
const MOST_EXERCISES: usize = 5000;

// A question is an event list, in which `@` stands for a period, and then words for how those events sample. `N*event` is
// N of that event. All is in user mode, unless a list names a mode.
const OF_ALL: &[&str] = &[
    "{4*branches}",
    "{5*branches}",
    "{6*branches}",
    "{7*branches}",
    "{8*branches}",
    "{9*branches}",
    "{cycles,instructions,4*branches}",
    "{cycles,instructions,6*branches}",
    "{3*branches},{3*branches},{3*branches}",
    "cycles/@/p",
    "cycles/@/pp",
    "cycles/@/ppp",
    "{cycles/@/p,instructions}",
    "{cycles/@/p,instructions:p}",
    "cycles/@/ branches",
];
const OF_INTEL: &[&str] = &[
    "{cycles,instructions,ref-cycles,8*branches}",
    "{2*ref-cycles}",
    "{2*r148}",
    "{5*r1d1}",
    "r400",
    "r8000",
    "{r400,r8000,r8100,r8200,r8300}",
    "{r400,r8700}",
    "{cycles,r400,r8000}",
    "{r400/@/,r8000}",
    "{r400,r8000/@/}",
    "{r400,cycles/@/,r8000}",
    "cpu/mem-loads,ldlat=30,@/pp data",
    "cpu/mem-stores,@/pp data",
    "{cpu/mem-loads-aux/,cpu/mem-loads,ldlat=30,@/pp} data",
    "cycles/@/ppp,cpu/mem-stores,@/pp data",
    "cycles/@/pp,cpu/mem-stores,@/pp data",
];
const OF_AMD: &[&str] = &[
    "{cycles,ref-cycles,instructions,3*branches}",
    "ibs_op//uk",
    "ibs_op/@/uk data",
    "ibs_op/@/ data",
    "ibs_op/swfilt=1,@/ data",
    "cycles/@/ukp",
    "{cycles/@/ukp,instructions:uk}",
    "cycles/@/ukp,ibs_op/@/uk",
    "rc4/@/ branches",
    "rc4/@/ branches frequency",
];
const OF_ARM: &[&str] = &["arm_spe/@/", "arm_spe/@/ frequency"];

impl<K: Kernel> Host<K> {
    /// Those that are worth asking of this CPU.
    pub fn questions(&self) -> impl Iterator<Item = &'static str> {
        let own = match self.catalog.cpu() {
            CpuId::Arm { .. } => OF_ARM,
            cpu if cpu.is_intel() => OF_INTEL,
            _ => OF_AMD,
        };
        OF_ALL.iter().chain(own).copied()
    }

    /// `runs`, `takes turns`, `never runs`, or the errno and which event got it. None if this machine lacks a name in it.
    /// A hybrid CPU is asked about its big cores.
    pub fn answer(&self, question: &str) -> Option<String> {
        let (list, words) = question.split_once(' ').unwrap_or((question, ""));
        let big = self.cores().find(|pmu| pmu.name == "cpu_core").or(self.cores().last())?;
        let mut events = Vec::new();
        self.resolver().extend(&mut events, &written_out(list).replace("cpu/", &format!("{}/", big.name))).ok()?;
        let mut opened: Vec<(usize, K::Counter)> = Vec::new();
        for (index, event) in events.iter().enumerate() {
            let encoding = event.encodings().iter().find(|it| it.pmu == big.name).or(event.encodings().first())?;
            let modifiers = Modifiers { levels: event.modifiers.levels.or(Some(Levels::USER)), ..event.modifiers };
            let both = modifiers.levels.is_some_and(|levels| levels.user && levels.kernel);
            let modifiers = Modifiers { levels: modifiers.levels.filter(|_| !both), ..modifiers };
            let request = Request { layout: Some(layout(event, words)), ..Request::new(encoding, modifiers) };
            let first = event.group.unwrap_or(index);
            let leader = opened.get(first).map(|(_, counter)| counter);
            match self.kernel.open(&request, Site::THIS_THREAD, leader) {
                Ok(counter) => opened.push((first, counter)),
                Err(error) => return Some(format!("errno {} for event {}", error.raw_os_error()?, index + 1)),
            }
        }
        let leaders = opened.iter().enumerate().filter(|(index, (first, _))| index == first);
        self.share_of_turns(&Vec::from_iter(leaders.map(|(_, (_, counter))| counter)), big.cpus().as_deref())
    }

    fn share_of_turns(&self, leaders: &[&K::Counter], cpus: Option<&[u32]>) -> Option<String> {
        leaders.iter().try_for_each(|leader| leader.set_enabled(true)).ok()?;
        let read = || leaders.iter().map(|leader| leader.read().ok().flatten()).collect::<Option<Vec<_>>>();
        for _ in 0..MOST_EXERCISES {
            if !self.kernel.exercise(cpus) || read()?[0].enabled_ns >= SEVERAL_TURNS_NS {
                break;
            }
        }
        let least = read()?.iter().map(|it| it.running_ns as f64 / it.enabled_ns.max(1) as f64).fold(1.0, f64::min);
        Some(
            if least > 0.9 {
                "runs"
            } else if least > 0.0 {
                "takes turns"
            } else {
                "never runs"
            }
            .into(),
        )
    }
}

fn written_out(list: &str) -> String {
    let item = |item: &str| match item.split_once('*') {
        Some((front, rest)) => {
            let (count, name) = (front.trim_start_matches('{'), rest.trim_end_matches('}'));
            let copies = vec![name; count.parse().unwrap_or(1)].join(",");
            item.replace(&format!("{count}*{name}"), &copies)
        }
        None => item.replace('@', "period=100000000"),
    };
    Vec::from_iter(list.split(',').map(item)).join(",")
}

fn layout(event: &Event, words: &str) -> Layout {
    let asks = |word: &str| event.period.is_some() && words.contains(word);
    let optional = [("branches", sample_bit::BRANCH_STACK), ("data", sample_bit::ADDR | sample_bit::DATA_SRC)];
    Layout {
        period: if asks("frequency") { 100 } else { event.period.unwrap_or(0) },
        is_frequency: asks("frequency"),
        precision: event.modifiers.precision,
        sample_type: optional
            .into_iter()
            .filter(|(word, _)| asks(word))
            .fold(sample_bit::IP, |all, (_, bits)| all | bits),
        read_format: read_bit::TIME_ENABLED | read_bit::TIME_RUNNING,
        branch_filter: if asks("branches") { branch_bit::ANY | branch_bit::USER } else { 0 },
        ..Layout::default()
    }
}
