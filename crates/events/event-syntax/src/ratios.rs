//! The events that mean most when divided by another.

use crate::{Event, Role};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RatioRule {
    of: &'static str,
    pub over: &'static str,
    pub kind: RatioKind,
    /// perf's words for it.
    pub label: &'static str,
    /// How many perf prints.
    pub decimals: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RatioKind {
    Quotient,
    /// In percent, and impossible above 100.
    Share,
    /// The clock's speed over its nominal one. It stands beside the reference cycles.
    Turbo,
}

const fn share(of: &'static str, over: &'static str, label: &'static str) -> RatioRule {
    RatioRule { of, over, kind: RatioKind::Share, label, decimals: 2 }
}

const RULES: &[RatioRule] = &[
    RatioRule { kind: RatioKind::Quotient, ..share("instructions", "cycles", "insn per cycle") },
    RatioRule { kind: RatioKind::Turbo, ..share("ref-cycles", "cycles", "cycles per reference cycle") },
    share("stalled-cycles-frontend", "cycles", "frontend cycles idle"),
    share("stalled-cycles-backend", "cycles", "backend cycles idle"),
    share("branch-misses", "branches", "of all branches"),
    RatioRule { decimals: 3, ..share("cache-misses", "cache-references", "of all cache refs") },
    share("L1-dcache-load-misses", "L1-dcache-loads", "of all L1-dcache accesses"),
    share("L1-icache-load-misses", "L1-icache-loads", "of all L1-icache accesses"),
    share("LLC-load-misses", "LLC-loads", "of all LL-cache accesses"),
    share("dTLB-load-misses", "dTLB-loads", "of all dTLB cache accesses"),
    share("iTLB-load-misses", "iTLB-loads", "of all iTLB cache accesses"),
];

impl RatioRule {
    /// Returns the heading of its column in a profile, where `event` is the generic name of what is divided.
    pub fn heading(&self, event: &str) -> String {
        if self.kind == RatioKind::Share { event.replace("-misses", " miss") + " rate" } else { "IPC".into() }
    }

    pub fn of(event: &Event) -> Option<&'static Self> {
        Self::named(event.generic_name()?)
    }

    pub fn named(generic_name: &str) -> Option<&'static Self> {
        RULES.iter().find(|rule| rule.of == generic_name)
    }
}

/// For each event, the one to divide it by: of its own group if there is one, else the nearest.
pub fn partners(events: &[Event]) -> Vec<Option<usize>> {
    let partner = |(index, event): (usize, &Event)| {
        if event.has_role(Role::ShareOfSlots) {
            return events.iter().position(|other| other.leads_share(event));
        }
        let rule = RatioRule::of(event)?;
        let counts_alike = |other: &Event| {
            other.generic_name() == Some(rule.over)
                && other.cgroup == event.cgroup
                && other.modifiers.filters_like(event.modifiers)
                && other.encodings().iter().map(|one| &one.pmu).eq(event.encodings().iter().map(|one| &one.pmu))
        };
        let candidates = (0..events.len()).filter(|&other| counts_alike(&events[other]));
        candidates.min_by_key(|&other| (events[other].group != event.group, other.abs_diff(index)))
    };
    events.iter().enumerate().map(partner).collect()
}
