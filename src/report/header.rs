//! `report --header`: where, how and of what a recording was made.

use stallscope_profile::SampleFile;
use stallscope_views::printable;

use crate::recorded::Recorded;

pub(super) fn text(recorded: &Recorded) -> String {
    match recorded {
        Recorded::Samples(file) => of_samples(file),
        Recorded::Evidence(it) => lines([
            ("kernel", Some(it.0.run.machine.kernel.clone())),
            ("CPU", it.0.run.machine.cpu.name.clone()),
            ("recorded by", Some("stallscope diagnose --save".into())),
            ("command", Some(it.0.run.command.join(" "))),
        ]),
    }
}

pub(super) fn of_samples(file: &SampleFile) -> String {
    let (it, events) = (file.features(), file.events().iter().filter(|event| !event.attr.is_dummy()));
    let machine = [
        ("host", it.host.clone()),
        ("kernel", it.kernel.clone()),
        ("architecture", it.arch.clone()),
        ("CPU", it.cpu_name.clone()),
        ("CPU ID", it.cpu_id.clone()),
        ("CPUs online", it.cpus.map(|count| count.to_string())),
        ("recorded by", Some(it.command.join(" "))),
    ];
    lines(machine.into_iter().chain(events.map(|event| ("event", Some(event.name.clone())))))
}

/// Each starts with `#`, as perf's do, so that scripts can skip them.
fn lines(facts: impl IntoIterator<Item = (&'static str, Option<String>)>) -> String {
    let known = facts.into_iter().filter_map(|(name, value)| Some((name, value.filter(|it| !it.is_empty())?)));
    known.map(|(name, value)| format!("# {name}: {}\n", printable(&value))).collect()
}
