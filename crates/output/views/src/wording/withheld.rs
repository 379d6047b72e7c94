//! Why there is no verdict, and what would give one.

use stallscope_verdict::{NoVerdict, StallHint};

use crate::units::{count, percent, precise_seconds, seconds};

const TOO_SHORT: &str = "is too short to judge. Give it a second of work or more";

pub(crate) fn summary(why: &NoVerdict) -> String {
    let reason = match *why {
        NoVerdict::TooShort { seconds: time } => format!("{} {TOO_SHORT}, or repeat it in a loop.", seconds(time)),
        NoVerdict::LogTooShort { seconds: time } => format!("{} {TOO_SHORT}.", seconds(time)),
        NoVerdict::RunsTooShort { seconds: time } => format!("{} {TOO_SHORT}.", precise_seconds(time)),
        NoVerdict::TooFewSamples { samples, seconds: time } => {
            format!(
                "{} in {} are too few to judge. Give it more work, or watch for longer.",
                count(samples, "sample"),
                seconds(time)
            )
        }
        NoVerdict::NothingSeen => "nothing that it did could be seen. Try again as root.".into(),
        NoVerdict::NoSamples => "the recording holds no samples.".into(),
        NoVerdict::NotOfTime(ref reason) => {
            format!("{reason}, which do not stand for time. Record cycles or cpu-clock as well.")
        }
        NoVerdict::RanksUnsampled => "without samples, a rank that polls cannot be told from one that works.".into(),
        NoVerdict::CountedTooBriefly => "its events were counted too briefly to trust. Run for longer.".into(),
        NoVerdict::ImpossibleShares => "its shares add up to more than the whole. Run for longer.".into(),
        NoVerdict::CountersLacking(ipc) => {
            format!("this CPU's counters cannot name a cause, but `stallscope diagnose -- COMMAND` can.{}", hint(ipc))
        }
        NoVerdict::LogLacking(ipc) => format!("the log has too little to name a cause.{}", hint(ipc)),
        NoVerdict::OneThreadCount { threads } => {
            format!("it ran only with {}, so there is nothing to compare.", count(threads as usize, "thread"))
        }
        NoVerdict::IgnoresThreadCount { busy_cpus, counts: [few, many], has_placeholder } => {
            let remedy = match has_placeholder {
                true => "Check the option that has {n}; if that is right, the input may be too small to split.",
                false => "If it has an option for that, put {n} in the command, as in `-j {n}`.",
            };
            return format!(
                "It ignores the thread count: it keeps {busy_cpus:.1} CPUs busy with the same threads, whether asked for {few} or {many}. {remedy}"
            );
        }
        NoVerdict::TooNoisy { speedup, uncertainty } => {
            return format!(
                "Too noisy to judge: the speed-up of {speedup:.2} is uncertain by {}. Stop other work, or raise --budget.",
                percent(uncertainty)
            );
        }
    };
    format!("Inconclusive: {reason}")
}

fn hint(hint: Option<StallHint>) -> &'static str {
    match hint {
        Some(StallHint::StallsNotOnBranches) => {
            " The cores mostly stall, and not on branches: on memory, on lines that threads share, or on slow arithmetic."
        }
        Some(StallHint::Stalls) => " The cores mostly stall.",
        Some(StallHint::Flows) => " The cores rarely stall.",
        None => "",
    }
}
