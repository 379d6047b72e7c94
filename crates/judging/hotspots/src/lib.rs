//! Internal to stallscope: a profile's samples by function, line, thread, caller and instruction.
#![forbid(unsafe_code)]

mod annotation;
mod columns;
mod difference;
mod functions;
mod search;
mod table;
mod tree;

pub use annotation::{Annotated, Annotation};
use columns::Columns;
pub use columns::{Column, Measure};
pub use difference::{Difference, Incomparable, Pair, Scale};
pub use functions::Function;
use functions::Functions;
pub use search::NoFunction;
use stallscope_evidence::profile::{Profile, Tally};
pub use table::{Key, Row};
pub use tree::{Node, Tree};

pub struct Hotspots<'a> {
    pub profile: &'a Profile,
    functions: Functions,
    columns: Columns,
}

impl<'a> Hotspots<'a> {
    /// With `inline`, a function that the compiler inlined counts as one of its own.
    pub fn of(profile: &'a Profile, inline: bool) -> Self {
        Self { profile, functions: Functions::of(profile, inline), columns: Columns::of(profile) }
    }

    pub fn functions(&self) -> &[Function] {
        &self.functions.all
    }

    /// Those of one of the profile's spots, from the innermost.
    pub fn functions_at(&self, spot: usize) -> impl Iterator<Item = usize> {
        self.functions.at(stallscope_evidence::FrameId::new(spot)).iter().map(|&function| function as usize)
    }

    /// Of all events after the first, and of their ratios.
    pub fn columns(&self) -> &[Column] {
        &self.columns.all
    }

    /// The event whose shares are shown and sorted by; on a hybrid CPU, one for each type of core.
    pub fn main_events(&self) -> &[usize] {
        &self.columns.main
    }

    /// The sum of their periods.
    pub fn main_total(&self) -> f64 {
        self.columns.main_total
    }

    /// The tallies of the main event, each with its share.
    fn weighed(&self) -> impl Iterator<Item = (&'a Tally, f64)> {
        self.profile.tallies.iter().filter_map(|tally| Some((tally, self.columns.share(tally)?)))
    }
}
