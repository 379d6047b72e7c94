//! A function's samples by instruction, each charged to the instruction that caused it.

use std::collections::BTreeMap;
use std::ops::Range;

use stallscope_disasm::{Flow, Function};
use stallscope_evidence::profile::{Listed, Listing, Tally};
use stallscope_evidence::{Frame, FrameId, ModuleId, SourceFrame};
use stallscope_machine::CoreModel;
use stallscope_verdict::study::{Insight, Pattern};
use stallscope_verdict::{Cause, DataName, culprit, is_system_source};

use super::Hotspots;
use super::columns::Amount;
use super::table::rounded;

/// An access with a smaller share of its function is not described.
const WORTH_DESCRIBING: f64 = 0.03;

pub struct Annotation<'a> {
    pub listing: &'a Listing,
    /// An index into `Hotspots::functions`.
    pub function: usize,
    /// Of the whole profile.
    pub share: f64,
    pub samples: u64,
    pub values: Vec<Option<f64>>,
    pub instructions: Vec<Annotated<'a>>,
}

pub struct Annotated<'a> {
    pub listed: &'a Listed,
    /// Its innermost place outside system headers.
    pub source: Option<&'a SourceFrame>,
    /// Of the function.
    pub share: f64,
    pub samples: u64,
    /// The share of the whole profile that is in what this instruction calls.
    pub in_calls: f64,
    /// One for each column. An event's is its share of the function's count.
    pub values: Vec<Option<f64>>,
    /// Whether it is in a loop that has samples.
    pub is_looped: bool,
    pub cause: Option<Cause>,
    pub pattern: Option<Pattern>,
    pub working_set: Option<u64>,
    pub data: Option<DataName>,
}

#[derive(Clone, Default)]
struct Sums {
    share: f64,
    samples: u64,
    amounts: Vec<Amount>,
}

impl Hotspots<'_> {
    /// The stretches of code that have samples, the largest share first, each with its index into `functions`.
    /// A function has several if the compiler cloned or split it, or if it is overloaded.
    pub fn sampled_code(&self) -> Vec<(usize, ModuleId, Range<u64>)> {
        self.code_of(false, &|_| true)
    }

    /// The same for some functions, including the code that they were inlined into, and that which only calls others.
    pub fn code_holding(&self, functions: &[usize]) -> Vec<(usize, ModuleId, Range<u64>)> {
        self.code_of(true, &|at_spot| at_spot.iter().any(|&function| functions.contains(&(function as usize))))
    }

    fn code_of(&self, with_callers: bool, is_wanted: &dyn Fn(&[u32]) -> bool) -> Vec<(usize, ModuleId, Range<u64>)> {
        let mut shares = BTreeMap::new();
        let (profile, has_scripts) = (self.profile, self.profile.has_scripts());
        let spots = profile.tallies.iter().flat_map(|tally| {
            let leaf = profile.calls[tally.origin.call.index()].spot;
            let line = has_scripts.then(|| profile.script_line(tally)).flatten().filter(|&line| line != leaf);
            let callers = profile.stack(tally.origin.call).skip(1).take(if with_callers { usize::MAX } else { 0 });
            [leaf].into_iter().chain(line).chain(callers).map(move |spot| (tally, spot))
        });
        for (tally, id) in spots {
            let spot = &profile.spots[id.index()];
            let functions = Some(self.functions.at(id)).filter(|functions| is_wanted(functions));
            if let Some((code, &function)) = spot.function.as_ref().zip(functions.and_then(<[u32]>::last)) {
                let key = (spot.frame.module, code.start, code.end);
                shares.entry(key).or_insert((0.0, function as usize)).0 += self.columns.share(tally).unwrap_or(0.0);
            }
        }
        let mut all = Vec::from_iter(shares);
        all.sort_by(|a, b| rounded(b.1.0).total_cmp(&rounded(a.1.0)));
        all.into_iter().map(|((module, start, end), (_, function))| (function, module, start..end)).collect()
    }

    pub fn annotate<'a>(
        &self,
        function: usize,
        listing: &'a Listing,
        insights: &BTreeMap<Frame, Insight>,
    ) -> Annotation<'a> {
        let code = Function::decode(listing.arch, listing.start.address, &listing.code);
        let is_script = self.profile.modules[listing.start.module.index()].is_script();
        let (mut sums, mut whole) = (vec![Sums::default(); listing.instructions.len()], Sums::default());
        // A profile does not say which CPU it is from in a way that the model knows.
        let core = CoreModel::default();
        let (mut cycles, mut motions) = (BTreeMap::new(), BTreeMap::new());
        for tally @ Tally { origin, .. } in &self.profile.tallies {
            let line = is_script.then(|| self.profile.script_line(tally)).flatten();
            let frame = line.map_or(self.profile.leaf(tally), |spot| &self.profile.spots[spot.index()]).frame;
            let landed = listing.instructions.binary_search_by_key(&frame.address, |listed| listed.address);
            let Some(landed) = landed.ok().filter(|_| frame.module == listing.start.module) else { continue };
            let cycle =
                cycles.entry(landed).or_insert_with(|| (!is_script).then(|| code.cycle_through(landed))?).as_ref();
            let event = &self.profile.events[usize::from(origin.event)];
            // What is read with a timer's sample moves with it.
            let is_late = !is_script && !origin.is_exact && (event.is_time || event.is_read);
            let retired = || {
                landed
                    .checked_sub(1)
                    .filter(|&it| code.instructions[it].flow == Flow::Next && code.jump_sources(landed).is_empty())
            };
            let charged = if is_late {
                culprit(&code, cycle, landed, core.skid).or_else(retired).unwrap_or(landed)
            } else {
                landed
            };
            for sums in [&mut sums[charged], &mut whole] {
                sums.share += self.columns.share(tally).unwrap_or(0.0);
                sums.samples += if event.is_read { 0 } else { tally.samples };
                self.columns.add(&mut sums.amounts, tally);
            }
            motions.extend(cycle.and_then(|cycle| Some((charged, cycle.motion_of(charged)?))));
        }
        let looped = std::collections::BTreeSet::from_iter(cycles.values().flatten().flat_map(|cycle| &cycle.path));
        let (values, in_calls) = (self.columns.values(&whole.amounts), self.in_calls(listing));

        let instructions = listing.instructions.iter().zip(sums).enumerate().map(|(index, (listed, own))| {
            let share = if whole.share > 0.0 { rounded(own.share / whole.share) } else { 0.0 };
            let insight =
                insights.get(&Frame { address: listed.address, ..listing.start }).filter(|_| share >= WORTH_DESCRIBING);
            let Insight { cause, pattern, working_set, data } = insight.cloned().unwrap_or_default();
            let from_code = motions.get(&index).map(|&motion| Pattern::of(motion, core.line_bytes));
            let within = self.columns.values(&own.amounts).into_iter().zip(&self.columns.all).zip(&values);
            let values = within.map(|((own, column), all)| match column.measure {
                super::Measure::Event => Some(own? / (*all)?).filter(|share| share.is_finite()),
                _ => own,
            });
            Annotated {
                listed,
                source: listed.source.iter().find(|source| !is_system_source(source)).or(listed.source.last()),
                share,
                samples: own.samples,
                in_calls: rounded(in_calls[index]),
                values: values.collect(),
                is_looped: looped.contains(&index),
                cause: cause.filter(|cause| !matches!(cause, Cause::Compute | Cause::Inconclusive)),
                pattern: pattern.or(from_code).filter(|_| share >= WORTH_DESCRIBING),
                working_set,
                data,
            }
        });
        let instructions = instructions.collect();
        Annotation { listing, function, share: rounded(whole.share), samples: whole.samples, values, instructions }
    }

    /// Returns a share for each instruction. Under recursion a sample counts once, and not at all if it is in this function itself.
    fn in_calls(&self, listing: &Listing) -> Vec<f64> {
        let (all, start) = (&listing.instructions, listing.start);
        let is_script = self.profile.modules[start.module.index()].is_script();
        let index_of = |spot: FrameId| {
            let frame = Some(self.profile.spots[spot.index()].frame).filter(|frame| frame.module == start.module)?;
            let index = all.partition_point(|it| it.address <= frame.address).checked_sub(1)?;
            let is_inside = if is_script {
                all[index].address == frame.address
            } else {
                frame.address.wrapping_sub(start.address) < listing.code.len() as u64
            };
            is_inside.then_some(index)
        };
        let mut shares = vec![0.0; all.len()];
        for (tally, share) in self.weighed() {
            let own = is_script.then(|| self.profile.script_line(tally)).flatten();
            let stack = self.profile.stack(tally.origin.call).skip_while(|&spot| own.is_some_and(|own| own != spot));
            if let Some((1.., index)) = stack.enumerate().find_map(|(depth, spot)| Some((depth, index_of(spot)?))) {
                shares[index] += share;
            }
        }
        shares
    }
}
