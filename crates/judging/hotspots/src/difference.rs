//! Two profiles held against each other. Functions go by their names alone, since two builds seldom share a file name.

use foldhash::HashMap;
use indexmap::IndexSet;
use stallscope_evidence::profile::SampledEvent;

use super::Hotspots;

/// Counts of samples that are this many standard errors apart do not differ by the chance of sampling.
const STANDARD_ERRORS: f64 = 3.0;

pub struct Difference {
    pub scale: Scale,
    pub names: Vec<String>,
    /// The samples that are in each function itself, by the index of its name.
    pub functions: Vec<Pair>,
    /// The stacks of both. The first is the root, and a parent comes before its children.
    pub stacks: Vec<Stack>,
}

/// What the amounts are.
#[derive(Clone, Debug, PartialEq)]
pub enum Scale {
    Seconds,
    Count {
        event: String,
    },
    /// Each side adds up to 1, since they measured time by different events.
    Shares,
}

/// Each field has A's and then B's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pair {
    pub amounts: [f64; 2],
    pub samples: [u64; 2],
}

#[derive(Default)]
pub struct Stack {
    /// An index into `names`, which means nothing for the root.
    pub name: usize,
    pub total: Pair,
    pub own: Pair,
    pub children: Vec<usize>,
}

#[derive(Debug)]
pub enum Incomparable {
    NoSamples {
        side: usize,
    },
    Events([String; 2]),
    /// Only one has samples of the kernel.
    Kernel,
}

impl Pair {
    pub fn change(&self) -> f64 {
        self.amounts[1] - self.amounts[0]
    }

    /// Whether sampling alone cannot explain the change. Two runs may still differ by chance.
    pub fn is_clear(&self, whole: &Pair) -> bool {
        let variance = |side: usize| {
            let of_one = whole.amounts[side] / whole.samples[side].max(1) as f64;
            // No sample at all is within chance of one.
            of_one * self.amounts[side].max(of_one)
        };
        self.change().abs() > STANDARD_ERRORS * (variance(0) + variance(1)).sqrt()
    }

    fn add(&mut self, side: usize, amount: f64, samples: u64) {
        self.amounts[side] += amount;
        self.samples[side] = self.samples[side].saturating_add(samples);
    }
}

impl Difference {
    pub fn between(sides: [&Hotspots; 2]) -> Result<Self, Incomparable> {
        let scale = scale_of([main_event(sides, 0)?, main_event(sides, 1)?])?;
        let (mut names, mut functions) = (IndexSet::new(), Vec::new());
        let (mut stacks, mut known) = (vec![Stack::default()], HashMap::default());
        for (side, hotspots) in sides.into_iter().enumerate() {
            let labels = hotspots.functions().iter().map(|function| function.label(hotspots.profile));
            let indexes = Vec::from_iter(labels.map(|label| names.insert_full(label).0));
            functions.resize(names.len(), Pair::default());
            let whole = match scale {
                Scale::Seconds => hotspots.main_total() / 1e9,
                Scale::Count { .. } => hotspots.main_total(),
                Scale::Shares => 1.0,
            };
            for (tally, share) in hotspots.weighed() {
                let (path, mut at) = (Vec::from_iter(hotspots.stack(tally).map(|function| indexes[function])), 0);
                stacks[at].total.add(side, share * whole, tally.samples);
                for &name in path.iter().rev() {
                    at = *known.entry((at, name)).or_insert_with(|| {
                        let new = stacks.len();
                        stacks[at].children.push(new);
                        stacks.push(Stack { name, ..Stack::default() });
                        new
                    });
                    stacks[at].total.add(side, share * whole, tally.samples);
                }
                stacks[at].own.add(side, share * whole, tally.samples);
                functions[stacks[at].name].add(side, share * whole, tally.samples);
            }
        }
        Ok(Self { scale, names: Vec::from_iter(names), functions, stacks })
    }

    pub fn whole(&self) -> &Pair {
        &self.stacks[0].total
    }

    /// Returns the indexes of the functions that have samples, with the largest change first.
    pub fn by_change(&self) -> Vec<usize> {
        let mut all = Vec::from_iter((0..self.names.len()).filter(|&it| self.functions[it].samples != [0, 0]));
        let size = |index: usize| self.functions[index].change().abs() as f32;
        all.sort_by(|&a, &b| size(b).total_cmp(&size(a)).then_with(|| self.names[a].cmp(&self.names[b])));
        all
    }

    /// Returns the larger of the two sides' shares that lie in functions which both have samples in.
    pub fn common_share(&self) -> f64 {
        let common = || self.functions.iter().filter(|it| !it.samples.contains(&0));
        let share = |side: usize| common().map(|it| it.amounts[side]).sum::<f64>() / self.whole().amounts[side];
        share(0).max(share(1))
    }
}

fn main_event<'a>(sides: [&Hotspots<'a>; 2], side: usize) -> Result<&'a SampledEvent, Incomparable> {
    let first = sides[side].main_events().first().filter(|_| sides[side].main_total() > 0.0);
    first.map(|&event| &sides[side].profile.events[event]).ok_or(Incomparable::NoSamples { side })
}

fn scale_of([a, b]: [&SampledEvent; 2]) -> Result<Scale, Incomparable> {
    match () {
        () if a.lacks_kernel != b.lacks_kernel => Err(Incomparable::Kernel),
        () if a.is_clock && b.is_clock => Ok(Scale::Seconds),
        () if a.generic_name == b.generic_name => Ok(Scale::Count { event: a.generic_name.clone() }),
        () if a.is_time && b.is_time => Ok(Scale::Shares),
        () => Err(Incomparable::Events([a.name.clone(), b.name.clone()])),
    }
}
