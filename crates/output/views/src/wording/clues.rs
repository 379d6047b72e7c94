//! What was seen at a place, in words that follow its name.

use stallscope_runtimes::Build;
use stallscope_verdict::study::{Object, Pattern};
use stallscope_verdict::{Blocked, Callee, Clue, DataName, Extent, Fields, Place};

use super::data::{listed, with_field};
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
        Clue::SharesLine { threads, same_bytes: false, data: DataName::Variable(own), rivals }
            if rivals.iter().any(|it| !it.is_same_as(own)) =>
        {
            let names = indexmap::IndexSet::<_>::from_iter(
                [&**own].into_iter().chain(rivals.iter().filter(|it| !it.is_same_as(own))).map(with_field),
            );
            format!("{} write and read {}, which share a cache line", count(*threads, "thread"), listed(names))
        }
        Clue::SharesLine { threads, same_bytes, data, .. } => {
            let what = if *same_bytes { "the same bytes" } else { "different bytes of the same cache lines" };
            format!("{} write and read {what} in {}", count(*threads, "thread"), data_name(data))
        }
        Clue::Calls { name, count, bytes, file } => calls(name, *count, *bytes, file.as_deref()),
        Clue::TakesCpus { pids, cpus } => format!("{cpus:.2} CPUs, as {}", processes(pids)),
        Clue::HoldsMemory { pids, bytes: size } => format!("{} in memory, as {}", bytes(*size), processes(pids)),
        Clue::UsesDisk { pids, bytes: size } => format!("{} a second on disks, as {}", bytes(*size), processes(pids)),
        Clue::FirstTouch => "touches pages for the first time".into(),
        Clue::MapsMemory => "maps and unmaps memory".into(),
        Clue::Streams { extent, fields: Some(fields), .. } | Clue::Strides { extent, fields: Some(fields), .. } => {
            let (Fields { used_bytes, element_bytes, .. }, size) = (fields, size_of(extent));
            let verb = if fields.are_written { "updates" } else { "reads" };
            let over = size.map(|size| format!(", over {}", bytes(size))).unwrap_or_default();
            format!("{verb} {}: {used_bytes} of every {element_bytes} bytes{over}", data_name(&extent.data))
        }
        Clue::Streams { extent, gb_per_second, threads, .. } => {
            let each = if *threads > 1 { " a thread" } else { "" };
            format!("walks {} in order at {} GB/s{each}", part(extent), rounded(*gb_per_second))
        }
        Clue::Copies(extent) => format!("copies or fills pieces of {}", part(extent)),
        Clue::FollowsLinks(extent) => format!("follows links through {}", part(extent)),
        Clue::JumpsAbout(extent) => format!("jumps about in {}", part(extent)),
        Clue::Strides { extent, stride, .. } => format!("crosses {} in strides of {}", part(extent), bytes(*stride)),
        Clue::CrowdsSets { extent, stride, sets } => {
            format!(
                "crosses {} in strides of {}, which reach only {} of the L1 cache",
                part(extent),
                bytes(*stride),
                count(*sets as usize, "set")
            )
        }
        Clue::SharesSet { arrays, ways } => {
            format!("walks {arrays} arrays through one set of the L1 cache, which holds {ways} lines")
        }
        Clue::WaitsForStore(Blocked::BySize { stored, loaded }) => {
            format!(
                "loads {loaded} bytes just after a store of {} that has only a part of them",
                count(usize::from(*stored), "byte")
            )
        }
        Clue::WaitsForStore(Blocked::ByAlias) => {
            "loads just after a store to the same place in another 4 KB page".into()
        }
        Clue::Unoptimized(Build { level: Some(_), .. }) => "was built with -O0, or with no -O".into(),
        Clue::Unoptimized(_) => "keeps every variable in memory, as a debug build does".into(),
        Clue::NarrowLoop { used, possible, is_scalar: true, .. } => {
            format!("loops over one element at a time, where this CPU's vectors take {}", possible / used.max(&1))
        }
        Clue::NarrowLoop { used, possible, .. } => {
            format!("uses vectors of {used} bytes, where this CPU has {possible}")
        }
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

/// Samples give only a rough size, so an array's own is better where they cover about all of it.
fn size_of(Extent { data, bytes: seen }: &Extent) -> Option<u64> {
    let DataName::Variable(variable) = data else { return *seen };
    variable.bytes.filter(|&own| variable.is_array && seen.is_none_or(|seen| seen > own / 2)).or(*seen)
}

fn part(extent: &Extent) -> String {
    let name = data_name(&extent.data);
    size_of(extent).map_or_else(|| name.clone(), |size| format!("{} of {name}", bytes(size)))
}

pub(crate) fn data_name(data: &DataName) -> String {
    match data {
        DataName::Variable(variable) => with_field(variable),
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
        Object::Named(DataName::Variable(it)) => {
            with_field(it)
                + &it.bytes.filter(|_| it.is_array).map(|size| format!(" ({})", bytes(size))).unwrap_or_default()
        }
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
