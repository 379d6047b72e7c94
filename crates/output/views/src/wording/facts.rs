//! Evidence about the run or the machine, in sentences.

use stallscope_machine::format_cpu_list;
use stallscope_verdict::{Bandwidth, Cause, Detail, Fact, Holding, RemoteMemory, RoofedLoop, Roofline};

use super::{causes, counters, places};
use crate::units::{bytes, count, percent, rounded, seconds};

/// Returns None if there is nothing to say. `cause` is that of the finding which they back.
pub(crate) fn sentences<'a>(facts: impl IntoIterator<Item = &'a Fact>, cause: Cause) -> Option<String> {
    facts.into_iter().filter_map(|fact| sentence(fact, cause)).reduce(|first, second| format!("{first} {second}"))
}

fn sentence(fact: &Fact, cause: Cause) -> Option<String> {
    Some(match *fact {
        Fact::SpreadThinly { functions } => format!("It is spread thinly over {}.", count(functions, "function")),
        Fact::Counted(ref counted) => counters::evidence(counted, cause)?,
        Fact::Streams { ref bandwidth, was_measured, ref roofline } => {
            streaming(bandwidth, was_measured) + &roofline.as_ref().map(|it| format!(" {}", under_roof(it))).unwrap_or_default()
        }
        Fact::Swapped { bytes: size } => format!("Up to {} of it was in swap.", bytes(size)),
        Fact::HitMemoryLimit { resident_bytes } => format!("Its cgroup hit its memory limit, with {} resident.", bytes(resident_bytes)),
        Fact::RemoteMemory(ref remote) => remote_memory(remote),
        Fact::Caches { level2: Some(own), last_level: Some(last), last_is_measured: true } => {
            format!("A core's L2 cache holds {}, and a thread was measured to get {} of L3.", bytes(own), bytes(last))
        }
        Fact::Caches { level2: Some(own), last_level: Some(last), .. } => {
            format!("A core's L2 cache holds {}, and the last-level cache {}.", bytes(own), bytes(last))
        }
        Fact::Caches { level2: Some(own), .. } => format!("A core's L2 cache holds {}.", bytes(own)),
        Fact::Caches { level2: None, .. } => "This machine reports no cache sizes, so an L2 cache of 1 MB is assumed.".into(),
        Fact::TakesTurns => "Its threads run the same code, but only ever one at a time.".into(),
        Fact::Heap { limit_bytes, resident_bytes, paused } => {
            let pauses = if paused > 0.0 { format!("Its threads are paused for {} of the run. ", percent(paused)) } else { String::new() };
            let limit = limit_bytes.map(|limit| format!(", and its heap may have {}", bytes(limit))).unwrap_or_default();
            format!("{pauses}The process held up to {}{limit}.", bytes(resident_bytes))
        }
        Fact::DelayedAcks { milliseconds } => {
            format!("Most waits last about {milliseconds:.0} ms, as when TCP holds a small write back for a delayed acknowledgement.")
        }
        Fact::AwaitedAt { ref location, ref call } => format!("The job waits for it at {}.", places::of_code(location, call.as_deref())),
        Fact::SetsPace { stages: [(ref slowest, own), (ref next, its)] } => {
            let [own, its] = [own, its].map(percent);
            format!("{slowest} sets the pace of the pipeline. It uses {own} of a CPU, and the next busiest stage, {next}, {its}.")
        }
        Fact::Lock { ref variable, ref monitor, ref holding } => {
            let named = variable.as_ref().map(|name| format!("The lock is in `{name}`."));
            let named = named.or(monitor.as_ref().map(|class| format!("The lock is the monitor of a `{class}`.")));
            Vec::from_iter(named.into_iter().chain(holding.as_ref().map(holder))).join(" ")
        }
        Fact::Deadlock(ref all) => places::deadlock(all),
        Fact::Sufferers(ref all) => {
            let each = all.iter().map(|(line, part)| format!("`{}` for {}", places::command(line), percent(*part)));
            format!("It holds up {} of the time.", Vec::from_iter(each).join(", "))
        }
        Fact::SampledUser { ref command, class, ref hottest } => {
            let title = causes::words(class).title.to_lowercase();
            format!("Samples of `{}` show the most time in {hottest} ({title}).", places::command(command))
        }
        Fact::LockWaiters { waiting, working } => format!("On average {waiting:.2} threads wait for a lock while {working:.2} work."),
        Fact::IdleThreads { working, lanes } => {
            format!("On average {working:.1} of {} work. The place is what runs while the others wait.", count(lanes, "thread"))
        }
        Fact::Queued { threads, cpus } => {
            format!("On average {threads:.1} threads are ready but not running, with {} to run on.", count(cpus as usize, "CPU"))
        }
        Fact::Throttled(quota) => {
            format!("Its cgroup may use {:.2} CPUs, and was throttled in {} of {} periods.", quota.cpus, quota.throttled_periods, quota.periods)
        }
        Fact::Stolen { share } => format!("The hypervisor took {} of this machine's busy time.", percent(share)),
        Fact::Faults { count: faults, per_second } => {
            format!("{}, {} thousand a second.", count(faults as usize, "page fault"), rounded(per_second / 1e3))
        }
        Fact::SystemTimeOnly { has_several_places } => {
            let weighed = " The places are weighed by how often they call, so a rare, slow call may cost more than it shows.";
            format!("This is the system time that page faults do not explain.{}", if has_several_places { weighed } else { "" })
        }
        Fact::Unsampled { share, lanes: 1 } => format!("It is off the CPU for {} of the time, and samples do not say why.", percent(share)),
        Fact::Unsampled { share, lanes } => {
            format!("For {} of the time some of its {lanes} threads do not run, and samples do not say why.", percent(share))
        }
        Fact::InKernel { share } => format!("{} is in the kernel, whose functions `stallscope report` names.", percent(share)),
        Fact::CpuUse { share, is_upper_bound } => format!("It used {}{} of one CPU.", if is_upper_bound { "at most " } else { "" }, percent(share)),
        Fact::KernelPart { share, faults } => {
            let faults = faults.map(|faults| format!(", with {}", count(faults as usize, "page fault")));
            format!("{} of its time on the CPU is in the kernel{}.", percent(share), faults.unwrap_or_default())
        }
        Fact::OneRankAlone => "That includes waiting for slower ranks, which one rank alone cannot tell apart.".into(),
        Fact::EveryRankInMpi => "Every rank spends at least this long inside MPI. Imbalance that moves quickly from rank to rank looks the same.".into(),
        Fact::RanksTakeTurns => "The ranks work equally long in all, but at different times.".into(),
        Fact::SlowestRank { rank, ref host, seconds: own, ref location, median_seconds } => {
            let place = location.as_ref().map(|location| format!(", mostly in {location}")).unwrap_or_default();
            let [own, typical] = [own, median_seconds].map(seconds);
            format!("Rank {rank} on {host} works for {own}{place}; the median rank works for {typical}.")
        }
    })
}

fn holder(Holding { location, call, wait, part }: &Holding) -> String {
    let doing = match wait.map(|class| class.detail) {
        None => "works in",
        Some(Some(Detail::Sleep)) => "sleeps at",
        Some(Some(Detail::Disk)) => "waits for the disk at",
        Some(Some(Detail::Network)) => "waits for a reply at",
        Some(_) => "is blocked at",
    };
    format!("For {} of the waiting, its holder {doing} {}.", percent(*part), places::of_code(location, call.as_deref()))
}

fn streaming(bandwidth: &Bandwidth, was_measured: bool) -> String {
    let (own, level) = (rounded(bandwidth.gb_per_second), bandwidth.level.name());
    let threads = count(bandwidth.threads as usize, "thread");
    match bandwidth.limit.map(rounded) {
        Some(limit) if own > 1.1 * limit => {
            format!("It streams {own} GB/s, which is above the {limit} that {threads} got from {level} when measured.")
        }
        Some(limit) if own > limit => {
            format!("It streams all of the {limit} GB/s that {threads} can get from {level}.")
        }
        Some(limit) => format!("It streams {own} of the {limit} GB/s that {threads} can get from {level}."),
        None if was_measured => format!("It streams {own} GB/s, so the caches must serve a part of it."),
        None => format!(
            "It streams {own} GB/s; after `stallscope machine --measure`, this says how near the limit that is."
        ),
    }
}

pub(crate) fn under_roof(roofline: &Roofline) -> String {
    let Some(RoofedLoop { flops_per_byte, gflops, .. }) = roofline.loops.first() else { return String::new() };
    let [own, peak, needed] =
        [*gflops, roofline.peak_gflops, roofline.peak_gflops / roofline.gb_per_second].map(rounded);
    format!(
        "Roofline: it does {flops_per_byte:.2} FLOPs for each byte, or {own} GFLOP/s. To reach the peak of {peak} GFLOP/s, it would need {needed} for each byte."
    )
}

pub(crate) fn remote_memory(
    RemoteMemory { node, bytes: size, running_nodes, least_remote_share }: &RemoteMemory,
) -> String {
    let (size, nodes, remote) = (bytes(*size), format_cpu_list(running_nodes), percent(*least_remote_share));
    format!(
        "{size} of its memory is on NUMA node {node} and its threads run on {nodes}, so at least {remote} of it is remote."
    )
}
