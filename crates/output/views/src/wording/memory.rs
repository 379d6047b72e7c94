//! Whether memory is the limit, in a sentence.

use stallscope_verdict::MemoryReading;
use stallscope_verdict::scaling::MemoryRole;

use crate::units::{bytes, percent};

pub(crate) fn of_run(reading: MemoryReading) -> String {
    match reading {
        MemoryReading::Limit => "Memory is the limit.".into(),
        MemoryReading::Unknown => "Whether memory is the limit is not known.".into(),
        MemoryReading::Unlikely => "Memory is unlikely to be the limit.".into(),
        MemoryReading::NotRuledOut { part } => {
            format!("Memory may also be a limit: {} of the samples cannot rule it out.", percent(part))
        }
        MemoryReading::Lesser { share } => {
            format!("Memory is not the main limit, but takes {} of the time.", percent(share))
        }
        MemoryReading::BehindWaits { part } => format!(
            "Memory is not the first limit, but the code that runs waits for it in {} of the samples.",
            percent(part)
        ),
        MemoryReading::BehindStarvation => {
            "Memory is not the first limit. Run it with enough CPU to see whether it is the next.".into()
        }
        MemoryReading::InAnotherCore => "Main memory is not the limit: the data is in another core's cache.".into(),
        MemoryReading::FitsCaches { bytes: size } => {
            format!("Memory is not the limit: the data in use (about {}) fits the core's caches.", bytes(size))
        }
        MemoryReading::NoShortage => "Memory is not short. Whether a program stalls on it takes `diagnose -p`.".into(),
        MemoryReading::NoLimit => "Memory is not the limit.".into(),
    }
}

pub(crate) fn of_sweep(role: MemoryRole) -> String {
    match role {
        MemoryRole::OfOneRun(reading) => of_run(reading),
        MemoryRole::Probable { resident_bytes } => format!(
            "Memory is probably a limit: the same work takes more CPU time, over {} of data. Without samples, spinning looks the same.",
            bytes(resident_bytes)
        ),
        MemoryRole::Limit => "Memory is the limit: the same accesses take longer with more threads.".into(),
        MemoryRole::AlsoLimit { lost } => format!("Memory is a limit too, and costs {lost:.2} of the speed-up."),
        MemoryRole::Lesser { lost } => format!("Memory is not the main limit: it costs {lost:.2} of the speed-up."),
        MemoryRole::Steady { share } => format!(
            "Memory does not limit the scaling so far, though each thread waits for it {} of its working time.",
            percent(share)
        ),
    }
}
