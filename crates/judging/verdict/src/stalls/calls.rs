//! Names the system calls that samples are in, with their number, size and file where those can be seen.

use stallscope_evidence::{Calls, Recording, Sample, Transfers};
use stallscope_machine::Arch;

use super::claims::Claims;
use crate::order::grouped;
use crate::significance::Precision;
use crate::sorting::{commonest, median};
use crate::{Cause, Clue};

/// The kernel counts these calls of each thread. All have a descriptor as their first argument.
pub(super) const READS: [&str; 5] = ["read", "pread64", "readv", "preadv", "preadv2"];
const WRITES: [&str; 5] = ["write", "pwrite64", "writev", "pwritev", "pwritev2"];
/// These have a descriptor first too, and the first three have a size as their third.
const OF_FILES: [&str; 8] = ["write", "pwrite64", "sendto", "fsync", "fdatasync", "lseek", "recvfrom", "fstat"];

pub(super) fn describe(claims: &mut Claims) {
    let (recording, policy) = (claims.points.recording, claims.policy);
    let arch = recording.run.machine.cpu.arch;
    let in_calls = claims.points.all.iter().enumerate().filter_map(|(index, point)| {
        claims.charges[index].filter(|charge| charge.class.cause == Cause::Syscalls)?;
        Some((
            (
                arch.call_name(point.syscall??)?,
                &recording.threads[recording.process_of(point.sample.thread).index()].name,
            ),
            index,
        ))
    });
    for ((name, _), points) in grouped(in_calls) {
        let samples = Vec::from_iter(points.iter().map(|&index| &recording.samples[index]));
        let [first, _, third] = arch.call_arguments();
        let counted = counted(recording, name, &samples);
        let sizes =
            samples.iter().filter(|_| OF_FILES[..3].contains(&name)).filter_map(|it| it.registers.get(third).copied());
        // A call may move less than it asks for.
        let moved = counted.map(|(calls, _)| (calls.bytes as f64 / calls.count as f64).round() as u64);
        let bytes = median(sizes.collect()).into_iter().chain(moved).min();
        let has_file = [&READS[..], &WRITES, &OF_FILES].iter().any(|names| names.contains(&name));
        // On arm64 the result has taken the first argument's place by the time that the call returns.
        let entering = Vec::from_iter(
            samples
                .iter()
                .filter(|it| has_file && (arch == Arch::X86_64 || it.context == stallscope_evidence::Context::Kernel)),
        );
        let files =
            entering.iter().filter_map(|it| transfers(recording, it)?.files.get(&(*it.registers.get(first)? as i32)));
        let file = commonest(files).filter(|&(_, count)| count as f64 > policy.sure_part * entering.len() as f64);
        let clue = claims.clue(Clue::Calls {
            name,
            count: counted.map(|(calls, per_second)| (calls.count, per_second)),
            bytes: bytes.filter(|_| Precision::Least.is_met_by(samples.len())),
            file: file.map(|(path, _)| path.clone()),
        });
        points.iter().for_each(|&index| claims.charges[index].iter_mut().for_each(|charge| charge.clue = clue));
    }
}

pub(super) fn transfers<'a>(recording: &'a Recording, sample: &Sample) -> Option<&'a Transfers> {
    recording.ties.lifetimes.get(sample.thread.index())?.transfers.as_deref()
}

/// Returns the reads or the writes of the sampled threads, and how many they make in a second.
fn counted(recording: &Recording, name: &str, samples: &[&Sample]) -> Option<(Calls, f64)> {
    let reads = Some(READS.contains(&name)).filter(|&reads| reads || WRITES.contains(&name))?;
    let (mut all, mut from_ns, mut until_ns) = (Calls::default(), u64::MAX, 0);
    for (thread, own) in grouped(samples.iter().map(|sample| (sample.thread, sample))) {
        let Some(seen) = transfers(recording, own[0]) else { continue };
        let calls = if reads { seen.reads } else { seen.writes };
        all = Calls { count: all.count.saturating_add(calls.count), bytes: all.bytes.saturating_add(calls.bytes) };
        (from_ns, until_ns) =
            (from_ns.min(recording.ties.lifetimes[thread.index()].start_ns), until_ns.max(seen.until_ns));
    }
    (all.count > 0 && from_ns < until_ns).then(|| (all, all.count as f64 * 1e9 / (until_ns - from_ns) as f64))
}
