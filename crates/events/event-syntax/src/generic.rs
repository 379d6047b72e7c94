//! The events that every kernel knows by number, under all of perf's names for them.

pub(crate) const HARDWARE: u32 = 0;
pub(crate) const SOFTWARE: u32 = 1;
pub(crate) const TRACEPOINT: u32 = 2;
pub(crate) const CACHE: u32 = 3;
pub(crate) const RAW: u32 = 4;
pub(crate) const BREAKPOINT: u32 = 5;

/// In the order of their numbers, each with its usual name first.
type Names = &'static [&'static [&'static str]];

const HARDWARE_NAMES: Names = &[
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];
const SOFTWARE_NAMES: Names = &[
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
    &["dummy"],
    &["bpf-output"],
    &["cgroup-switches"],
];
const CACHES: Names = &[
    &["L1-dcache", "l1-d", "l1d", "L1-data"],
    &["L1-icache", "l1-i", "l1i", "L1-instruction"],
    &["LLC", "L2"],
    &["dTLB", "d-tlb", "Data-TLB"],
    &["iTLB", "i-tlb", "Instruction-TLB"],
    &["branch", "bpu", "btb", "bpc"],
    &["node"],
];
const OPERATIONS: Names = &[
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];
const RESULTS: Names = &[&["refs", "Reference", "ops", "access"], &["misses", "miss"]];
const TOOLS: [(&str, Tool); 3] =
    [("duration_time", Tool::Duration), ("user_time", Tool::User), ("system_time", Tool::System)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Generic {
    pub kind: u32,
    pub config: u64,
}

pub(crate) fn tool(name: &str) -> Option<Tool> {
    TOOLS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, tool)| *tool)
}

impl Generic {
    /// In any letter case.
    pub fn find(name: &str) -> Option<Self> {
        let whole =
            |names, kind| take(names, name).find(|(_, rest)| rest.is_empty()).map(|(config, _)| Self { kind, config });
        whole(HARDWARE_NAMES, HARDWARE).or_else(|| whole(SOFTWARE_NAMES, SOFTWARE)).or_else(|| find_cache(name))
    }

    pub fn name(self) -> Option<String> {
        let at = |names: Names, number: u64| names.get(usize::try_from(number).ok()?).copied();
        match self.kind {
            HARDWARE => Some(at(HARDWARE_NAMES, self.config)?[0].into()),
            SOFTWARE => Some(at(SOFTWARE_NAMES, self.config)?[0].into()),
            CACHE => {
                let (cache, operation) = (at(CACHES, self.config & 0xff)?[0], at(OPERATIONS, self.config >> 8 & 0xff)?);
                let misses = self.config >> 16 == 1;
                Some(if misses {
                    format!("{cache}-{}-misses", operation[0])
                } else {
                    format!("{cache}-{}", operation[1])
                })
            }
            _ => None,
        }
    }
}

/// Every entry that `text` starts with as whole words: its number, and what follows.
fn take(names: Names, text: &str) -> impl Iterator<Item = (u64, &str)> {
    let spellings = (0..).zip(names).flat_map(|(number, names)| names.iter().map(move |name| (number, name)));
    spellings.filter_map(move |(number, name)| {
        let (_, rest) = text.split_at_checked(name.len()).filter(|(start, _)| start.eq_ignore_ascii_case(name))?;
        Some((number, if rest.is_empty() { rest } else { rest.strip_prefix('-').filter(|rest| !rest.is_empty())? }))
    })
}

/// The operation and the result come in either order, and default to loads and all accesses.
fn find_cache(name: &str) -> Option<Generic> {
    let (cache, mut rest) = take(CACHES, name).next()?;
    let (mut operation, mut result) = (None, None);
    while !rest.is_empty() {
        let (part, names) = match take(OPERATIONS, rest).next() {
            Some(_) => (&mut operation, OPERATIONS),
            None => (&mut result, RESULTS),
        };
        let (number, after) = take(names, rest).next().filter(|_| part.is_none())?;
        (*part, rest) = (Some(number), after);
    }
    Some(Generic { kind: CACHE, config: cache | operation.unwrap_or(0) << 8 | result.unwrap_or(0) << 16 })
}

pub(crate) fn all_names() -> impl Iterator<Item = String> {
    let plain = HARDWARE_NAMES.iter().chain(SOFTWARE_NAMES).copied().flatten().copied();
    let (caches, operations) = (CACHES.len() as u64, OPERATIONS.len() as u64);
    let configs = (0..caches).flat_map(move |cache| (0..operations).map(move |operation| cache | operation << 8));
    let caches = configs.flat_map(|config| [config, config | 1 << 16]);
    let caches = caches.filter_map(|config| Generic { kind: CACHE, config }.name());
    plain.chain(TOOLS.map(|(name, _)| name)).map(str::to_owned).chain(caches)
}

/// Times that we take ourselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Duration,
    User,
    System,
}
