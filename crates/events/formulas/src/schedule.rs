//! Turns metrics into groups of events. A metric's events are counted together, and groups are shared where they fit.

use stallscope_catalog::{ANY_CORE, Layer, MetricInfo};
use stallscope_event_syntax::{Event, Pool, Resolver, Source};

use crate::{Formula, MachineFacts, Metric, MetricError, resolve_on};

/// No core has more counters, the fixed and top-down ones included.
const LARGEST_GROUP: usize = 24;

/// What the kernel says, when asked by trial.
pub trait Counters {
    fn can_count(&self, event: &Event) -> bool;

    fn fit_at_once(&self, events: &[Event]) -> bool;
}

/// Adds the events to those that were asked for. A metric of the catalog that cannot be had costs the others nothing.
pub fn schedule(
    wanted: &[MetricInfo],
    resolver: &Resolver,
    facts: &dyn MachineFacts,
    counters: &dyn Counters,
    events: &mut Vec<Event>,
) -> Result<Vec<Metric>, MetricError> {
    let is_hybrid = resolver.pmus.iter().filter(|pmu| pmu.is_core).count() > 1;
    let is_here = |info: &&MetricInfo| {
        info.pmu == ANY_CORE || info.pmu == "cpu_core" || resolver.pmus.iter().any(|pmu| pmu.name == info.pmu)
    };
    let mut bound: Vec<(Metric, Vec<Event>)> = Vec::new();
    for info in wanted.iter().filter(is_here) {
        let mut one = bind(info, resolver, facts)?;
        let is_lacking = one.0.formula.is_err() || !one.1.iter().all(|event| counters.can_count(event));
        if let Some(name) = info.instead.as_ref().filter(|_| is_lacking)
            && let Some(other) = resolver.catalog.metric_within(info.layer, &info.pmu, name)?
        {
            one = bind(&other, resolver, facts)?;
            one.0.replaces = Some(info.name.clone());
        }
        if is_hybrid && one.0.info.pmu != ANY_CORE && one.1.iter().any(|event| event.pool() == Pool::Core) {
            one.0.label += &format!(" [{}]", one.0.info.pmu);
        }
        if bound.iter().all(|(earlier, _)| (&earlier.label, earlier.info.layer) != (&one.0.label, one.0.info.layer)) {
            bound.push(one);
        }
    }
    place(&mut bound, resolver, counters, events);
    let mut metrics = Vec::from_iter(bound.into_iter().map(|(metric, _)| metric));
    for metric in metrics.iter_mut().filter(|metric| metric.label != metric.info.name) {
        metric.presence =
            resolver.one(&format!("{}/instructions/D", metric.info.pmu)).ok().map(|pinned| index_of(events, pinned));
    }
    Ok(metrics)
}

/// It is added unless its group has it.
fn index_of(events: &mut Vec<Event>, event: Event) -> usize {
    events.iter().position(|known| known.group == event.group && is_same(known, &event)).unwrap_or_else(|| {
        events.push(event);
        events.len() - 1
    })
}

fn bind(info: &MetricInfo, resolver: &Resolver, facts: &dyn MachineFacts) -> Result<(Metric, Vec<Event>), MetricError> {
    let bound = Formula::of(info, resolver, facts).and_then(|formula| {
        let needed =
            formula.inputs.iter().map(|name| resolve_on(resolver, &info.pmu, name)).collect::<Result<Vec<_>, _>>();
        Ok((formula, needed.map_err(|error| MetricError::Invalid(error.to_string()).within(&info.whereabouts()))?))
    });
    let (formula, needed) = match bound {
        Ok((formula, needed)) => (Ok(formula), needed),
        Err(MetricError::Invalid(text)) if info.layer != Layer::User => {
            (Err(text.lines().next().unwrap_or_default().into()), Vec::new())
        }
        Err(error) => return Err(error),
    };
    let (label, suspicion) = (info.name.clone(), Formula::of_suspicion(info, resolver, facts));
    Ok((
        Metric { info: info.clone(), label, formula, events: Vec::new(), presence: None, replaces: None, suspicion },
        needed,
    ))
}

fn is_same(a: &Event, b: &Event) -> bool {
    (&a.source, a.modifiers) == (&b.source, b.modifiers) && (!matches!(a.source, Source::Absent(_)) || a.name == b.name)
}

fn union(group: &[Event], more: &[Event]) -> Vec<Event> {
    let mut all = group.to_vec();
    for event in more {
        if !all.iter().any(|known| is_same(known, event)) {
            all.push(event.clone());
        }
    }
    all
}

/// The largest sets come first, since the smaller ones are often parts of them.
fn place(bound: &mut [(Metric, Vec<Event>)], resolver: &Resolver, counters: &dyn Counters, events: &mut Vec<Event>) {
    let core_set = |needed: &[Event]| {
        let mut set = union(&[], &Vec::from_iter(needed.iter().filter(|event| event.pool() == Pool::Core).cloned()));
        resolver.add_slots_leaders(&mut set);
        set
    };
    let mut sets = Vec::from_iter(bound.iter().map(|(_, needed)| core_set(needed)).enumerate());
    sets.sort_by_key(|(_, set)| std::cmp::Reverse(set.len()));
    let (mut groups, mut homes) = (Vec::<Vec<Event>>::new(), vec![0; bound.len()]);
    let mut oversize = Vec::new();
    for (metric, set) in sets.into_iter().filter(|(_, set)| !set.is_empty()) {
        // A group that is too large will be split, which must not part the events of a metric that fits.
        let fits = counters.fit_at_once(&set);
        let has_all = |(index, group): (usize, &Vec<Event>)| {
            union(group, &set).len() == group.len() && !(fits && oversize.contains(&index))
        };
        let has_room = |group: &Vec<Event>| {
            let (all, pmus) = (union(group, &set), |event: &Event| {
                Vec::from_iter(event.encodings().iter().map(|one| one.pmu.clone()))
            });
            pmus(&group[0]) == pmus(&set[0]) && all.len() <= LARGEST_GROUP && counters.fit_at_once(&all)
        };
        homes[metric] = groups
            .iter()
            .enumerate()
            .position(has_all)
            .or_else(|| groups.iter().position(|group| fits && has_room(group)))
            .unwrap_or(groups.len());
        oversize.extend((!fits).then_some(homes[metric]));
        groups.resize_with(groups.len().max(homes[metric] + 1), Vec::new);
        groups[homes[metric]] = union(&groups[homes[metric]], &set);
    }
    let mut starts = Vec::new();
    for group in groups {
        let start = events.len();
        starts.push(start);
        events.extend(group.into_iter().map(|event| Event { group: Some(start), ..event }));
    }
    for ((metric, needed), home) in bound.iter_mut().zip(homes) {
        for event in needed {
            let group = starts.get(home).copied().filter(|_| event.pool() == Pool::Core);
            metric.events.push(index_of(events, Event { group, ..event.clone() }));
        }
    }
}
