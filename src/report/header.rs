//! `report --header`: where, how and of what a recording was made.

use stallscope_views::printable;

use crate::recorded::Recorded;

/// Each line starts with `#`, as perf's do, so that scripts can skip them.
pub(super) fn text(recorded: &Recorded) -> String {
    let facts = match recorded {
        Recorded::Samples(file) => {
            let it = file.features();
            let events = file.events().iter().filter(|event| !event.attr.is_dummy());
            let machine = [
                ("host", it.host.clone()),
                ("kernel", it.kernel.clone()),
                ("architecture", it.arch.clone()),
                ("CPU", it.cpu_name.clone()),
                ("CPU ID", it.cpu_id.clone()),
                ("CPUs online", it.cpus.map(|count| count.to_string())),
                ("recorded by", Some(it.command.join(" "))),
            ];
            machine.into_iter().chain(events.map(|event| ("event", Some(event.name.clone())))).collect()
        }
        Recorded::Evidence(it) => {
            let run = &it.0.run;
            vec![
                ("kernel", Some(run.machine.kernel.clone())),
                ("CPU", run.machine.cpu.name.clone()),
                ("recorded by", Some("stallscope diagnose --save".into())),
                ("command", Some(run.command.join(" "))),
            ]
        }
    };
    let known = facts.into_iter().filter_map(|(name, value)| Some((name, value.filter(|it| !it.is_empty())?)));
    known.map(|(name, value)| format!("# {name}: {}\n", printable(&value))).collect()
}
