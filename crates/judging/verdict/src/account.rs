//! Accounts for all the time of a given number of threads, so that runs can be held against each other.

use std::collections::BTreeMap;

use stallscope_evidence::{Context, Limits, Recording, Source, State};
use stallscope_machine::Machine;

use crate::analysis::Analysis;
use crate::answer::advise;
use crate::cause::Class;
use crate::charge::Charge;
use crate::elapsed::Ledger;
use crate::elapsed::lives::lives;
use crate::elapsed::moment::{Moment, Part};
use crate::elapsed::moments;
use crate::elapsed::shares::Divider;
use crate::elapsed::team::Team;
use crate::elapsed::work::{Work, WorkSplitter};
use crate::order::{Order, grouped, set_of};
use crate::roles::Roles;
use crate::sorting::heaviest;
use crate::stalls::iteration_cycles;
use crate::{Advice, Cause, CrowdedCore, Diagnosis, Location, Policy, Spent, places};

/// A function and its module, with its start if it has no name. It is the same in every run.
pub(crate) type FunctionKey = (Option<String>, Option<String>, u64);

/// Amounts are in threads, as an average over the run.
pub struct Account {
    pub(crate) work: BTreeMap<(FunctionKey, Class), Effort>,
    /// The time of the threads that did no work.
    pub(crate) waits: BTreeMap<(FunctionKey, Class), Effort>,
    /// The work of each thread, in the order of size.
    pub(crate) by_thread: Vec<f64>,
    /// The most that lived at one time, and how many there were in all.
    pub(crate) threads_seen: [usize; 2],
    pub(crate) advice: BTreeMap<Class, Advice>,
    pub(crate) diagnosis: Diagnosis,
    pub(crate) machine: Machine,
    pub(crate) limits: Limits,
    pub(crate) is_sampled: bool,
    pub(crate) crowded_core: Option<CrowdedCore>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Effort {
    pub amount: f64,
    /// Its most costly line, and the region or caller around that.
    pub location: Location,
    pub context: Option<(Location, bool)>,
    /// The part that works on more data than the core's own caches hold.
    pub far: f64,
    /// By the bytes that it streams, and by the iterations of its loops.
    pub streamed: Headway,
    pub iterated: Headway,
}

/// How much work got done, in the part of the time for which samples show a rate.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Headway {
    pub amount: f64,
    pub done: f64,
}

impl Headway {
    fn at(rate: Option<f64>, amount: f64) -> Self {
        rate.map_or_else(Self::default, |rate| Self { amount, done: rate * amount })
    }

    fn add(&mut self, other: Self) {
        (self.amount, self.done) = (self.amount + other.amount, self.done + other.done);
    }
}

impl Account {
    pub(crate) fn of(analysis: &Analysis, threads: u32, from_ns: u64) -> Self {
        let (Analysis { points, stalls, roles, policy }, (ledger, diagnosis)) = (analysis, analysis.judge());
        let recording = points.recording;
        let paces = Vec::from_iter(points.loops.iter().map(|looped| iteration_cycles(points, looped)));
        let moments = moments::cut(&WorkSplitter::new(recording, stalls, policy), roles, policy.moment_ms);
        let mut team = Team::find(recording, &lives(recording, stalls, roles, &moments), roles, &moments, policy);
        (team.lanes, team.is_server) = (threads as usize, false);
        let mut divider = Divider::new(recording, stalls, roles, &team, policy);
        let ends_ns = moments.iter().scan(0.0, |end_ns, moment| {
            *end_ns += moment.length_ns;
            Some(*end_ns)
        });
        let moments = &moments[ends_ns.take_while(|&end_ns| end_ns < from_ns as f64).count()..];
        let length_ns: f64 = moments.iter().map(|moment| moment.length_ns).sum();

        let (mut work, mut waits, mut by_thread) =
            (BTreeMap::<Charge, Effort>::new(), Ledger::default(), vec![0.0; recording.threads.len()]);
        let own_cache = points.private_cache();
        for moment in moments {
            let (weight, mut in_runtime) = (moment.length_ns / length_ns, 0.0);
            for (part, piece) in moment.parts.iter().flat_map(|part| part.useful().map(move |piece| (part, piece))) {
                let (amount, judged) = (weight * piece.amount, piece.sample.map(|sample| &stalls.samples[sample]));
                let is_overhead = is_overhead(recording, roles, piece);
                let spent = work
                    .entry(if is_overhead {
                        Charge { class: Cause::Overhead.into(), ..piece.charge }
                    } else {
                        piece.charge
                    })
                    .or_default();
                let rate = judged.and_then(|it| it.streaming).map(|it| it.gb_per_second);
                let is_far = rate.is_some()
                    || judged
                        .and_then(|it| it.working_set)
                        .is_some_and(|bytes| bytes as f64 > policy.beyond_cache * own_cache as f64);
                spent.add(&Effort {
                    amount,
                    far: amount * f64::from(is_far),
                    streamed: Headway::at(rate, amount),
                    iterated: Headway::at(
                        piece.sample.and_then(|it| paces[points.all[it].looped?]).map(f64::recip),
                        amount,
                    ),
                    ..Effort::default()
                });
                in_runtime += piece.amount * f64::from(is_overhead);
                by_thread[part.thread.index()] += amount * f64::from(!is_overhead);
            }
            charge_idleness(&mut divider, moment, in_runtime, weight, &mut waits, policy);
        }
        by_thread.order_by(|a, b| b.total_cmp(a));

        let waits = by_place(
            recording,
            waits.entries.into_iter().map(|(charge, amount)| (charge, Effort { amount, ..Effort::default() })),
        );
        let work = by_place(recording, work.into_iter());

        let classes = set_of(work.keys().chain(waits.keys()).map(|(_, class)| *class));
        let alive =
            recording.ticks.iter().map(|tick| tick.slices.iter().filter(|slice| slice.state != State::Exited).count());
        Self {
            advice: classes.into_iter().map(|class| (class, advise(recording, &ledger, class, policy))).collect(),
            threads_seen: [alive.max().unwrap_or(0), recording.threads.len()],
            machine: recording.run.machine.clone(),
            limits: recording.run.limits.clone(),
            is_sampled: recording.run.source != Source::Os,
            crowded_core: crate::placement::crowded_core(recording, policy),
            work,
            waits,
            by_thread,
            diagnosis,
        }
    }

    /// The threads at work on one cause.
    pub(crate) fn share_of(&self, cause: Cause) -> f64 {
        self.work.iter().filter(|((_, class), _)| class.cause == cause).map(|(_, spent)| spent.amount).sum()
    }

    pub(crate) fn working(&self) -> f64 {
        self.work.values().map(|spent| spent.amount).sum()
    }
}

impl Effort {
    pub fn add(&mut self, other: &Self) {
        (self.amount, self.far) = (self.amount + other.amount, self.far + other.far);
        self.streamed.add(other.streamed);
        self.iterated.add(other.iterated);
    }
}

/// The OpenMP runtime's own code, and the kernel's part in sleeping, waking and starting threads.
fn is_overhead(recording: &Recording, roles: &Roles, work: &Work) -> bool {
    work.sample.map(|sample| &recording.samples[sample]).is_some_and(|sample| {
        let role = roles.at(sample.stack);
        role.barrier || role.condition || role.threading || sample.context == Context::Kernel && role.semaphore
    })
}

/// The divider says why threads are idle in a moment, and the clock says how many are.
fn charge_idleness(
    divider: &mut Divider,
    moment: &Moment,
    in_runtime: f64,
    weight: f64,
    waits: &mut Ledger,
    policy: &Policy,
) {
    let (mut own, lanes) = (Ledger::default(), divider.team.lanes as f64);
    divider.divide(moment, 1.0, &mut own);
    let idle = (lanes - own.working).max(0.0);
    let amounts = moment.parts.iter().map(Part::useful_amount);
    let uneven = (lanes * amounts.fold(0.0, f64::max) - own.working).max(0.0);
    let even = if in_runtime > policy.brief_regions * idle { 1.0 - (uneven / idle).min(1.0) } else { 0.0 };
    let reasons = own.entries.iter().flat_map(|(&charge, &share)| {
        let threads = match charge.class.spent() {
            Spent::OnTeammates => share * (lanes - 1.0).max(1.0),
            Spent::InQueue | Spent::Outside => share * lanes,
            _ => 0.0,
        };
        let overhead = if charge.class.cause == Cause::Imbalance { even } else { 0.0 };
        [(charge, threads * (1.0 - overhead)), (Charge { class: Cause::Overhead.into(), ..charge }, threads * overhead)]
    });
    waits.spread(weight * idle, reasons);
}

fn by_place(
    recording: &Recording,
    charges: impl Iterator<Item = (Charge, Effort)>,
) -> BTreeMap<(FunctionKey, Class), Effort> {
    let located = charges.map(|(charge, spent)| {
        let found = charge.site.and_then(|site| places::locate(recording, site));
        let (place, location) = found.map(|found| (found.group, found.location)).unwrap_or_default();
        ((place, charge.class), (charge.site, Effort { location, ..spent }))
    });
    let merged = grouped(located).into_iter().map(|(key, sites)| {
        let line = heaviest(sites.iter().map(|(_, it)| ((&it.location.file, it.location.line), it.amount)));
        let on_line = sites.iter().filter(|(_, it)| Some((&it.location.file, it.location.line)) == line);
        let (site, typical) = on_line.max_by(|a, b| a.1.amount.total_cmp(&b.1.amount)).unwrap_or(&sites[0]);
        let context = site.and_then(|site| places::context(recording, site.stack));
        let mut all = Effort { location: typical.location.clone(), context, ..Effort::default() };
        sites.iter().for_each(|(_, spent)| all.add(spent));
        (key, all)
    });
    merged.collect()
}
