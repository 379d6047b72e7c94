//! What the reader should know about a run, each with its remedy.

use std::collections::BTreeMap;

use nix::sys::signal::Signal;
use stallscope_evidence::Ending;
use stallscope_machine::format_cpu_list;
use stallscope_verdict::{Cause, CrowdedCore, Note, Policy, RanksError};

use super::advice::SPREAD;
use super::causes::FIRST_TOUCH;
use super::facts::remote_memory;
use crate::units::{count, percent};

const SAVE_EVERY_RANK: &str = "every rank under `stallscope diagnose --save 'run-{rank}.data'`";
const MOST_NOTES_OF_RANKS: usize = 5;

pub(crate) fn sentences(notes: &[Note]) -> Vec<String> {
    notes.iter().flat_map(of_note).collect()
}

fn of_note(note: &Note) -> Vec<String> {
    vec![match *note {
        Note::Gap(ref gap) => gap.to_string(),
        Note::Failed(ending) => match (describe_ending(ending).unwrap_or_default(), ending) {
            (how, Ending::Killed(_)) => format!("It {how}; this covers the run up to then."),
            (how, _) => format!("It {how}, so this may not be the run you meant to measure."),
        },
        Note::CrowdedCore { crowd: CrowdedCore { threads, ref cpus, unused_cores }, needs_fix } => {
            let (cpus, unused) = (format_cpu_list(cpus), count(unused_cores, "core"));
            let fix = if needs_fix { format!(" To fix it, {SPREAD}") } else { String::new() };
            format!("{threads} busy threads are bound to the same core (CPU {cpus}), which leaves {unused} unused.{fix}")
        }
        Note::RemoteMemory(ref remote) => format!("{} To fix it, {FIRST_TOUCH}", remote_memory(remote)),
        Note::OneAfterAnother { cpus } => format!(
            "Its processes run one after another, on 1 of {cpus} CPUs. Those that do not depend on each other could run side by side (make -j, xargs -P)."
        ),
        Note::Deadlock(ref all) => format!("It ends in a deadlock: {}", super::places::deadlock(all)),
        Note::LostRecords(lost) => format!("The kernel dropped {}; raise ulimit -l for larger buffers.", count(lost as usize, "record")),
        Note::Steal(share) => format!("The hypervisor took {} of the CPU time; repeat the run to be sure.", percent(share)),
        Note::Overruled(cause) => format!("The samples alone point to {}; the shares follow the counters.", cause.name()),
        Note::Disputed(cause) => format!("The counters point more to {}.", cause.name()),
        Note::FarAccesses { share } => format!("{} of its sampled accesses go past L2; `stallscope report --mem` shows which.", percent(share)),
        Note::Mispredicted { share } => format!("{} of its recorded branches are mispredicted; `stallscope report -b` shows which.", percent(share)),
        Note::UnnamedData => "Building with -g would name the data and the line, and leaves the code as fast as it is.".into(),
        Note::NoRegisters => "Without registers, a wait for memory looks like any other access. `stallscope record` keeps them, as does `perf record --user-regs`.".into(),
        Note::HasWaits => "`stallscope report --off-cpu` shows where its threads wait.".into(),
        Note::CostlyRegions { share } => format!("Its regions are so brief that marking them may take {} of the time. Mark longer ones.", percent(share)),
        Note::BeyondCounters(cause) => {
            let what = match cause {
                Cause::Memory => "a line that threads share from main memory",
                Cause::Compute => "spinning on a lock from work",
                _ => "what it waits for",
            };
            format!("Counters cannot tell {what}. `stallscope diagnose -- COMMAND` can, and finds the place.")
        }
        Note::OneRank { rank, size } => {
            let of = size.map(|size| format!(" of {size}")).unwrap_or_default();
            format!("This is rank {rank}{of} alone. For the whole job, run {SAVE_EVERY_RANK} and give all the files to `diagnose -i`.")
        }
        Note::RanksNotToldApart(ref why) => format!("Its MPI ranks are not told apart: {}.", describe_ranks_error(why)),
        Note::MissingRanks { seen, size } => format!(
            "It covers {seen} of the job's {size} ranks; the others ran on other hosts, or their files were left out. Waiting for those counts as communication. Run {SAVE_EVERY_RANK}, and give all the files to `diagnose -i`."
        ),
        Note::OfRanks(ref notes) => return of_ranks(notes),
    }]
}

/// What several ranks say alike is said once.
fn of_ranks(notes: &[(u32, Note)]) -> Vec<String> {
    let mut by_text = BTreeMap::<String, Vec<u32>>::new();
    for (rank, note) in notes {
        of_note(note).into_iter().for_each(|text| by_text.entry(text).or_default().push(*rank));
    }
    let prefixed = by_text.into_iter().take(MOST_NOTES_OF_RANKS).map(|(text, ranks)| match ranks[..] {
        [only] => format!("Rank {only}: {text}"),
        _ => format!("{}: {text}", count(ranks.len(), "rank")),
    });
    prefixed.collect()
}

pub fn steal_note(steal: Option<f64>) -> Option<String> {
    of_note(&Note::of_steal(steal, &Policy::USUAL)?).pop()
}

/// Returns words that follow the command's name, or None if it did not fail.
pub fn describe_ending(ending: Ending) -> Option<String> {
    match ending {
        Ending::Exited(0) | Ending::StillRunning | Ending::Gone => None,
        Ending::Exited(status) => Some(format!("exited with status {status}")),
        Ending::Killed(number) => {
            let signal = Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |it| it.to_string());
            Some(format!("was killed by {signal}"))
        }
    }
}

pub fn describe_ranks_error(error: &RanksError) -> String {
    match error {
        RanksError::DifferentJobs { sizes } => {
            let [a, b] = sizes.map(|size| size.map_or("an unknown number of".into(), |size| size.to_string()));
            format!("they are of different jobs, of {a} and of {b} ranks; give the files of one")
        }
        RanksError::Twice { rank } => format!("rank {rank} is there twice; give one file for each rank of one job"),
        RanksError::Impossible { rank } => format!("the figures of rank {rank} are impossible; make its file again"),
        RanksError::OnlyOne => "there is only one rank's report; give -i the other ranks' too".into(),
    }
}
