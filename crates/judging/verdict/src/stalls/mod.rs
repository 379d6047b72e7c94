//! Says what held up each sample of a running thread. Each detector takes the samples that it can
//! prove, in an order from the most particular evidence to the least; the rest are computation.

mod blind;
mod branches;
mod compute;
pub(crate) mod footprint;
mod frontend;
mod kernel;
mod locks;
mod pace;
mod precise;
mod scattered;
mod sharing;
mod streams;

use stallscope_evidence::Context;

pub(crate) use pace::iteration_cycles;

use crate::cause::Class;
use crate::places::Site;
use crate::points::Points;
use crate::runtime::Roles;

/// An index into `Stalls::clues`.
pub(crate) type Clue = usize;

/// `Cause::Imbalance` here is any spinning for another thread; the timeline says what for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Charge {
    pub class: Class,
    pub site: Option<Site>,
    pub clue: Option<Clue>,
    /// False where the evidence allows another reading.
    pub sure: bool,
}

pub(crate) struct Stalls {
    /// One for each sample.
    pub samples: Vec<Judged>,
    /// What was seen at a place, as words that follow its name.
    pub clues: Vec<String>,
    /// The clues that precise samples or branch records gave.
    pub measured: std::ops::Range<Clue>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Judged {
    pub charge: Charge,
    /// The loop, or else the function, as a number that is the same for all its samples.
    pub code: Option<usize>,
    pub follows_syscall: bool,
    /// The size of the data among which its access lies.
    pub working_set: Option<u64>,
    pub streaming: Option<Streaming>,
}

/// A loop's walk through more data than the core's own caches hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Streaming {
    /// Of one thread.
    pub gb_per_second: f64,
    /// That all threads walk.
    pub bytes: u64,
    pub writes: bool,
    /// None where its instructions do not show all that an iteration does.
    pub flops_per_byte: Option<f64>,
}

/// The samples, and the charges made so far.
struct Claims<'a> {
    points: &'a Points<'a>,
    charges: Vec<Option<Charge>>,
    working_sets: Vec<Option<u64>>,
    streaming: Vec<Option<Streaming>>,
    /// Points that may be waiting for memory, though it could not be shown.
    in_doubt: Vec<bool>,
    clues: Vec<String>,
}

pub(crate) fn judge(points: &Points, roles: &Roles) -> Stalls {
    let count = points.all.len();
    let mut claims = Claims {
        points,
        charges: vec![None; count],
        working_sets: vec![None; count],
        streaming: vec![None; count],
        in_doubt: vec![false; count],
        clues: Vec::new(),
    };
    locks::charge_spinning(&mut claims, roles);
    for point in (0..count).filter(|&point| roles.at(points.all[point].sample.stack).mpi) {
        claims.charge(point, crate::Cause::Communication, None, true);
    }
    kernel::charge(&mut claims);
    sharing::charge(&mut claims, roles);
    let streamed = streams::charge(&mut claims);
    scattered::charge(&mut claims, &streamed);
    frontend::charge(&mut claims);
    branches::charge(&mut claims);
    let first_measured = claims.clues.len();
    precise::correct(&mut claims);
    let measured = first_measured..claims.clues.len();
    let mut charges = compute::charge_rest(&mut claims);
    blind::withhold(&mut claims, &mut charges, &measured);

    let samples = charges.into_iter().zip(&points.all).enumerate().map(|(index, (charge, point))| Judged {
        charge,
        code: point.looped.map(|looped| points.routines.len() + looped).or(point.position.map(|(routine, _)| routine)),
        follows_syscall: point.syscall.is_some(),
        working_set: claims.working_sets[index],
        streaming: claims.streaming[index],
    });
    Stalls { samples: samples.collect(), clues: claims.clues, measured }
}

impl Charge {
    pub fn unplaced(class: impl Into<Class>) -> Self {
        Self { class: class.into(), site: None, clue: None, sure: true }
    }
}

impl Claims<'_> {
    fn is_open(&self, point: usize) -> bool {
        self.charges[point].is_none()
    }

    fn open(&self, points: &[usize]) -> Vec<usize> {
        points.iter().copied().filter(|&point| self.is_open(point)).collect()
    }

    fn clue(&mut self, text: String) -> Option<Clue> {
        self.clues.push(text);
        Some(self.clues.len() - 1)
    }

    fn charge(&mut self, point: usize, class: impl Into<Class>, clue: Option<Clue>, sure: bool) -> Charge {
        let at = &self.points.all[point];
        let follows = at.stall.zip(at.position).is_some_and(|(stall, (_, next))| stall.site + 1 == next);
        let just_before = at.syscall.is_some() || follows && at.sample.context == Context::User;
        let site = Some(Site { stack: at.sample.stack, just_before });
        *self.charges[point].insert(Charge { class: class.into(), site, clue, sure })
    }

    /// Charges a fraction of the points, spread evenly over them.
    fn charge_part(
        &mut self,
        points: &[usize],
        fraction: f64,
        class: impl Into<Class>,
        clue: Option<Clue>,
        sure: bool,
    ) {
        let class = class.into();
        let due = |count: usize| (count as f64 * fraction).round();
        for (_, &point) in points.iter().enumerate().filter(|&(count, _)| due(count + 1) > due(count)) {
            self.charge(point, class, clue, sure);
        }
    }
}
