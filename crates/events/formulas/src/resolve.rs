//! Finds the event that a name in a formula stands for.

use stallscope_event_syntax::{Event, EventError, Resolver, Source};

/// The event that a name means in a metric for one type of core.
pub fn resolve_on(resolver: &Resolver, core: &str, name: &str) -> Result<Event, EventError> {
    let mut event = resolver.one(name)?;
    if let Source::Counters(encodings) = &mut event.source
        && encodings.len() > 1
        && encodings.iter().any(|encoding| encoding.pmu == core)
    {
        encodings.retain(|encoding| encoding.pmu == core);
        event.name = if name.contains('/') { name.into() } else { format!("{core}/{name}/") };
    }
    Ok(event)
}
