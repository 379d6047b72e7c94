//! What was seen at a place, in words that follow its name.

use stallscope_verdict::study::{Object, Pattern};
use stallscope_verdict::{Callee, Clue, DataName, Extent, Place};

use crate::units::{bytes, count, percent, roughly, rounded};

pub(crate) fn at_place(place: &Place) -> Option<String> {
    // A clue that names the call leaves the C library's wrapper nothing to add.
    let repeats = |callee: &&Callee| matches!(place.clue, Some(Clue::Calls { name, .. }) if callee.name == name);
    Some(match (place.clue.as_ref().map(clue), place.callee.as_ref().filter(|callee| !repeats(callee))) {
        (clue, None) => clue?,
        (None, Some(Callee { name, share: None })) => format!("in {name}"),
        (None, Some(Callee { name, share: Some(share) })) => format!("{} of the time in {name}", percent(*share)),
        (Some(clue), Some(Callee { name, share: None })) => format!("in {name}, {clue}"),
        (Some(clue), Some(Callee { name, share: Some(share) })) => {
            format!("{clue}; {} of the time in {name}", percent(*share))
        }
    })
}

fn processes(pids: &[u32]) -> String {
    const MOST: usize = 4;
    let listed = Vec::from_iter(pids.iter().take(MOST).map(u32::to_string)).join(", ");
    format!("PID{} {listed}{}", if pids.len() > 1 { "s" } else { "" }, if pids.len() > MOST { ", …" } else { "" })
}

fn calls(name: &str, counted: Option<(u64, f64)>, size: Option<u64>, file: Option<&str>) -> String {
    let (noun, preposition) = match name {
        _ if name.contains("write") => ("writes".into(), "to"),
        _ if counted.is_some() => ("reads".into(), "from"),
        _ => (format!("calls of {name}"), "on"),
    };
    let size = size.map(|size| format!(" of {}", if size == 1 { "1 byte".into() } else { bytes(size) }));
    let file = file.map(|file| format!(" {preposition} {}{file}", if file.starts_with('/') { "" } else { "a " }));
    let what = noun + &size.unwrap_or_default() + &file.unwrap_or_default();
    counted.map_or_else(
        || what.clone(),
        |(all, rate)| format!("{} {what}, {} a second", roughly(all as f64), roughly(rate)),
    )
}

fn clue(seen: &Clue) -> String {
    let length = |instructions: &usize| count(*instructions, "instruction");
    match seen {
        Clue::SpinsOnLock => "spins while another thread holds the lock".into(),
        Clue::UsesChannel => "passes items through a channel".into(),
        Clue::SleepsOnLock => "goes to sleep on the lock and wakes others".into(),
        Clue::FightsOverLock { threads, data } => {
            format!("{} fight over a lock in {}", count(*threads, "thread"), data_name(data))
        }
        Clue::SharesLine { threads, same_bytes, data } => {
            let what = if *same_bytes { "the same bytes" } else { "different bytes of the same cache lines" };
            format!("{} write and read {what} in {}", count(*threads, "thread"), data_name(data))
        }
        Clue::Calls { name, count, bytes, file } => calls(name, *count, *bytes, file.as_deref()),
        Clue::TakesCpus { pids, cpus } => format!("{cpus:.2} CPUs, as {}", processes(pids)),
        Clue::HoldsMemory { pids, bytes: size } => format!("{} in memory, as {}", bytes(*size), processes(pids)),
        Clue::UsesDisk { pids, bytes: size } => format!("{} a second on disks, as {}", bytes(*size), processes(pids)),
        Clue::FirstTouch => "touches pages for the first time".into(),
        Clue::MapsMemory => "maps and unmaps memory".into(),
        Clue::Streams { extent, gb_per_second, threads } => {
            let each = if *threads > 1 { " a thread" } else { "" };
            format!("walks {} in order at {} GB/s{each}", part(extent), rounded(*gb_per_second))
        }
        Clue::Copies(extent) => format!("copies or fills pieces of {}", part(extent)),
        Clue::FollowsLinks(extent) => format!("follows links through {}", part(extent)),
        Clue::JumpsAbout(extent) => format!("jumps about in {}", part(extent)),
        Clue::Strides { extent, stride } => format!("crosses {} in strides of {}", part(extent), bytes(*stride)),
        Clue::WalksStretches(extent) => format!("walks stretches of {}", part(extent)),
        Clue::SeldomUsedData => "reaches into data that is seldom used".into(),
        Clue::SlowAccess { nanoseconds, lanes: ..=1 } => format!("waits {} ns for one access", rounded(*nanoseconds)),
        Clue::SlowAccess { nanoseconds, lanes } => {
            format!("waits {} ns for a gather of {lanes} elements", rounded(*nanoseconds))
        }
        Clue::ColdCode { bytes: size } => {
            format!("is part of {} of code that takes turns in the instruction cache", bytes(*size))
        }
        Clue::RestartsAfterBranches => "restarts after branches that go either way".into(),
        Clue::SlowChoice { nanoseconds, instructions } => {
            format!(
                "takes {} ns for an iteration of {} that can go several ways",
                rounded(*nanoseconds),
                length(instructions)
            )
        }
        Clue::Divides => "waits for divisions or square roots".into(),
        Clue::UncontendedAtomics => "runs atomic instructions that no other thread contends for".into(),
        Clue::SlowFloats { nanoseconds, instructions } => {
            format!(
                "takes {} ns for {} of floating-point work on cached data",
                rounded(*nanoseconds),
                length(instructions)
            )
        }
        Clue::DependentLoop { instructions } => {
            format!("loops over {}, each iteration waiting for the last one's result", length(instructions))
        }
        Clue::Loop { instructions } => format!("loops over {}", length(instructions)),
        Clue::Served { share, level, cycles, inferred } => {
            let inferred = inferred.as_deref().map(|it| clue(it) + "; ").unwrap_or_default();
            let each = cycles.map(|cycles| format!(", in {cycles:.0} cycles each")).unwrap_or_default();
            format!("{inferred}{} of its sampled accesses are served by {}{each}", percent(*share), level.name())
        }
        Clue::Mispredicts { share } => format!("mispredicts {} of the branches that it takes", percent(*share)),
        Clue::EntersKernel => "enters the kernel without a system call".into(),
        Clue::InKernel => "is in the kernel, for a system call or a page fault".into(),
        Clue::UnreadCode => "runs code that is not at hand".into(),
        Clue::NoAddress => "waits for an access whose address was not recorded".into(),
    }
}

fn part(Extent { data, bytes: size }: &Extent) -> String {
    size.map_or_else(|| data_name(data), |size| format!("{} of {}", bytes(size), data_name(data)))
}

pub(crate) fn data_name(data: &DataName) -> String {
    match data {
        DataName::Global(name) => format!("the global `{name}`"),
        DataName::UnnamedGlobal => "global data".into(),
        DataName::MappedFile(path) => format!("the mapped file {path}"),
        DataName::MainStack => "the stack".into(),
        DataName::ThreadStack => "a thread's stack".into(),
        DataName::Kernel => "the kernel's data".into(),
        DataName::Heap => "the heap".into(),
    }
}

pub(crate) fn object_name(object: &Object) -> String {
    match object {
        Object::OnHeap { start, bytes: size } => format!("{} of the heap at {start:#x}", bytes(*size)),
        Object::ElsewhereOnHeap => "elsewhere on the heap".into(),
        Object::Named(data) => data_name(data),
    }
}

pub(crate) fn pattern_name(pattern: Pattern) -> String {
    match pattern {
        Pattern::Fixed => "one address".into(),
        Pattern::InOrder { step } => format!("in order, {} a step", bytes(step)),
        Pattern::Strided { stride: Some(stride) } => format!("strides of {}", bytes(stride)),
        Pattern::Strided { stride: None } => "strided".into(),
        Pattern::FollowsLinks => "follows links".into(),
        Pattern::Scattered => "scattered".into(),
    }
}
