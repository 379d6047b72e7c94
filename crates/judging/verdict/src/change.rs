//! The one change that the evidence at a place points to, in the program's own names.

use stallscope_runtimes::{Build, VectorFlags};

use crate::points::Blocked;
use crate::{Clue, DataName, Fields, Named, Order, Policy};

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    SplitOff(Fields),
    SwapLoops(Option<Named>),
    WorkInTiles(Option<Named>),
    /// Each row of `stride` bytes should get one more cache line.
    Pad {
        array: Option<Named>,
        stride: u64,
        line_bytes: u64,
    },
    /// Arrays should start at different places in their pages.
    Stagger,
    /// These are written by different threads. If there is one, its elements are.
    Part(Vec<Named>),
    VisitInOrder(Named),
    PackNodes(Named),
    /// These arrays stream through the loop.
    PassLessOften(Vec<Named>),
    MatchStore {
        stored: u16,
        loaded: u16,
    },
    /// Each page is touched for the first time only once, so there is nothing to reuse.
    UseHugePages,
    /// These are allocated anew again and again.
    AllocateOnce(Vec<Named>),
    Optimize(Build),
    /// `factor` is how many times as much an instruction would then do.
    Vectorize {
        build: Build,
        flags: &'static VectorFlags,
        factor: u64,
    },
    WidenVectors {
        flags: &'static VectorFlags,
        factor: u64,
    },
}

const MOST_NAMES: usize = 3;

impl Change {
    /// `pages` are as many small ones as it had in memory at most.
    pub(crate) fn of_faults(faults: u64, pages: u64, data: &[&Named], policy: &Policy) -> Option<Self> {
        match faults as f64 / pages.max(1) as f64 {
            // With fewer, its pages are large already.
            each if data.is_empty() || each <= policy.mostly => None,
            each if each <= policy.refaulting => Some(Self::UseHugePages),
            _ => Some(Self::AllocateOnce(data.iter().take(MOST_NAMES).map(|&it| it.clone()).collect())),
        }
    }

    /// `data` are the variables of the whole finding, the largest first.
    pub(crate) fn of(clue: &Clue, data: &[&Named], line_bytes: u64) -> Option<Self> {
        let own = match clue.data() {
            Some(DataName::Variable(named)) => Some(Named::clone(named)),
            Some(DataName::Global(name)) => data.iter().find(|it| it.name == *name).map(|&it| it.clone()),
            _ => None,
        };
        let largest =
            || Some(Vec::from_iter(data.iter().take(MOST_NAMES).map(|&it| it.clone()))).filter(|_| own.is_some());
        Some(match *clue {
            Clue::Served { ref inferred, .. } => Self::of(inferred.as_ref()?, data, line_bytes)?,
            Clue::Streams { fields: Some(ref fields), .. } | Clue::Strides { fields: Some(ref fields), .. } => {
                Self::SplitOff(fields.clone())
            }
            Clue::Streams { .. } => Self::PassLessOften(largest()?),
            Clue::Strides { order: Order::Reversed, .. } => Self::SwapLoops(own),
            Clue::Strides { order: Order::Crossed, .. } => Self::WorkInTiles(own),
            Clue::CrowdsSets { stride, .. } => Self::Pad { array: own, stride, line_bytes },
            Clue::SharesSet { .. } | Clue::WaitsForStore(Blocked::ByAlias) => Self::Stagger,
            // Where threads use one field, each has an element of its own, and parting the fields would not part those.
            Clue::SharesLine { same_bytes: false, ref rivals, .. }
                if own.as_ref().is_some_and(|own| own.is_array && rivals.iter().any(|it| it.is_same_as(own))) =>
            {
                Self::Part(vec![own?])
            }
            Clue::SharesLine { same_bytes: false, .. } => Self::Part(largest()?),
            Clue::JumpsAbout(_) | Clue::FollowsLinks(_) => {
                own.map(|it| if it.is_array { Self::VisitInOrder(it) } else { Self::PackNodes(it) })?
            }
            Clue::WaitsForStore(Blocked::BySize { stored, loaded }) => Self::MatchStore { stored, loaded },
            Clue::Unoptimized(build) => Self::Optimize(build),
            Clue::NarrowLoop { used, possible, is_scalar: true, build } => {
                Self::Vectorize { build, flags: build.compiler.vectors.as_ref()?, factor: possible / used.max(1) }
            }
            Clue::NarrowLoop { used, possible, build, .. } => {
                Self::WidenVectors { flags: build.compiler.vectors.as_ref()?, factor: possible / used.max(1) }
            }
            _ => return None,
        })
    }
}
