//! The perf command that would give a verdict, in a form that needs none of perf's own tables.

use stallscope_event_syntax::{Pool, Resolver, Role};
use stallscope_formulas::{Formula, MachineFacts, for_diagnosis, resolve_on};

struct Fullest<'a>(&'a Resolver<'a>);

impl MachineFacts for Fullest<'_> {
    fn literal(&self, _: &str) -> Option<f64> {
        Some(1.0)
    }

    fn has_event(&self, core: &str, name: &str) -> bool {
        resolve_on(self.0, core, name).is_ok()
    }
}

/// None if the log `has` all that this CPU can count.
pub(crate) fn fuller_command(
    resolver: &Resolver,
    core: &str,
    command: Option<&str>,
    has: impl Fn(&str) -> bool,
) -> Option<String> {
    // perf's title has lost the command's quotes, so only a plain one is safe to offer to a shell.
    let is_plain = |command: &&str| command.chars().all(|one| one.is_ascii_alphanumeric() || " ./_-=,:+".contains(one));
    let command = command.filter(is_plain).unwrap_or("COMMAND");
    if !resolver.catalog.model().is_known() {
        return Some(format!("perf stat -M TopdownL1,TopdownL2 -- {command}   # on AMD: -M PipelineL1,PipelineL2"));
    }
    let metrics = for_diagnosis(resolver.catalog).into_iter().filter(|metric| metric.pmu == core);
    let formulas = metrics.filter_map(|metric| Formula::of(&metric, resolver, &Fullest(resolver)).ok());
    let (mut slots, mut others) = (Vec::new(), vec!["task-clock".to_owned()]);
    let events = formulas.flat_map(|formula| formula.inputs).filter_map(|name| resolve_on(resolver, core, &name).ok());
    let mut is_complete = true;
    for event in events.filter(|event| event.pool() == Pool::Core) {
        is_complete &= has(&event.name);
        let Some(raw) = resolver.raw_encodings(&event).into_iter().next() else { continue };
        // Arm's PMU has a different name on each machine, and a raw code needs none.
        let spelling = match raw.pmu.starts_with("cpu") || event.generic_name().is_some() {
            true if raw.role != Role::Plain && core.starts_with("cpu_") => format!("{core}/{}/", event.name),
            true => resolver.perf_spelling(&event, &raw),
            false => format!("r{:x}", raw.config[0]),
        };
        let list = if raw.role == Role::Plain { &mut others } else { &mut slots };
        if !list.contains(&spelling) {
            list.insert(if raw.role == Role::Slots { 0 } else { list.len() }, spelling);
        }
    }
    others.extend((!slots.is_empty()).then(|| format!("{{{}}}", slots.join(","))));
    (!is_complete).then(|| format!("perf stat -e '{}' -- {command}", others.join(",")))
}
