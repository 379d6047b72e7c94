//! Runs known loops under every feature of the counters, and keeps what was expected and what was seen.

mod counts;
mod samples;
mod snapshot;

use stallscope_pmu::Host;
use stallscope_readings::{Answer, CounterReport};

/// `announce` is told what comes next, since this takes some seconds.
pub fn report(announce: impl Fn(&str)) -> CounterReport {
    let mut host = Host::live();
    // A report must mean the same whatever is installed.
    host.catalog.stores.clear();
    announce("Asking the kernel what opens");
    let answer = |question: &str| Some(Answer { question: question.into(), answer: host.answer(question)? });
    let answers = host.questions().filter_map(answer).collect();
    announce("Counting known loops");
    let mut trials = counts::trials(&host);
    announce("Sampling known loops");
    trials.extend(samples::trials(&host));
    announce("Trying the rest");
    CounterReport {
        version: env!("CARGO_PKG_VERSION"),
        cpu_id: host.catalog.cpu().to_string(),
        files: snapshot::files(&host),
        answers,
        trials,
        // It comes last, since it takes over our signals.
        checkup: crate::check_up(),
    }
}
