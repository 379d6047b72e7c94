//! One finding for each cause, with the places where its time goes.

use super::advice::is_installed;
use super::grounds::{Grounds, basis_of};
use super::processes::command_of;
use super::{advice, data, facts};
use crate::cause::{Class, ShownBy};
use crate::charge::Charge;
use crate::counters::Agreement;
use crate::finding::reported;
use crate::order::{Order, grouped};
use crate::places::{self, Found};
use crate::processes::command_line;
use crate::sorting::heaviest;
use crate::{Advice, Basis, Callee, Cause, Clue, Detail, Fact, Finding, Holding, Location, Place, Spent};
use stallscope_evidence::Neighbour;

const MOST_PLACES: usize = 3;
/// A place after the first is listed if it has this much of the run.
const SMALLEST_PLACE: f64 = 0.03;
/// A callee with less of a place than this is given with its own share.
const WHOLE_PLACE: f64 = 0.9;
/// A finding is called flat if it has this many functions, and the largest has less than this part of it.
const FLAT_FUNCTIONS: usize = 20;
const FLAT_PLACE: f64 = 0.15;

pub(super) fn gather(grounds: Grounds) -> Vec<Finding> {
    each(grounds, |class, share, charges| finding(grounds, class, share, charges))
}

/// Returns findings that have only what the choice of a verdict needs, since finding their places takes most of the time.
pub(super) fn outline(grounds: Grounds) -> Vec<Finding> {
    let faults = grounds.ledger.share_of(Cause::PageFaults);
    each(grounds, |class, share, charges| {
        // Only page faults can take the lead from work because that is spread thinly.
        let may_matter = class.cause.is_work() && faults >= grounds.policy.lesser_loss_against_work * share;
        let spread =
            may_matter.then(|| places(grounds, charges, class.detail)).and_then(|it| spread(&it.0, it.1, share));
        Finding { facts: Vec::from_iter(spread), ..Finding::plain(class, share, Basis::Os) }
    })
}

/// The largest comes first.
fn each(grounds: Grounds, make: impl Fn(Class, f64, &[(Charge, f64)]) -> Finding) -> Vec<Finding> {
    let by_cause =
        grouped(grounds.ledger.entries.iter().map(|(&charge, &share)| (charge.class.cause, (charge, share))));
    let made = by_cause.into_iter().filter_map(|(cause, charges)| {
        let share = reported(charges.iter().map(|(_, share)| share).sum());
        Some(make(Class { cause, detail: detail_of(grounds, share, &charges)? }, share, &charges))
    });
    let mut findings = Vec::from_iter(made);
    findings.order_by(|a, b| b.share.total_cmp(&a.share));
    findings
}

fn spread(places: &[Place], functions: usize, share: f64) -> Option<Fact> {
    let is_flat = functions >= FLAT_FUNCTIONS && places.first().is_some_and(|place| place.share < FLAT_PLACE * share);
    is_flat.then_some(Fact::SpreadThinly { functions })
}

/// Returns None if the share is too small for a finding.
fn detail_of(grounds: Grounds, share: f64, charges: &[(Charge, f64)]) -> Option<Option<Detail>> {
    // The details of native code are many, so the interpreter would lead them with far less than half.
    let in_interpreter: f64 = charges.iter().filter(|it| it.0.class == Detail::Interpreter.into()).map(|it| it.1).sum();
    let telling = charges
        .iter()
        .filter(|it| it.0.class != Detail::Interpreter.into() || in_interpreter > grounds.policy.mostly * share);
    heaviest(telling.map(|(charge, share)| (charge.class.detail, *share)))
        .filter(|_| share >= grounds.policy.smallest_finding)
}

fn finding(grounds: Grounds, class: Class, share: f64, charges: &[(Charge, f64)]) -> Finding {
    let Class { cause, detail } = class;
    let (mut places, functions) = places(grounds, charges, detail);
    places.iter_mut().for_each(|place| place.share = place.share.min(share));
    let spread = spread(&places, functions, share);
    let Grounds { recording, stalls, ledger, policy, .. } = grounds;
    let counted = recording.run.counters.clone().filter(|_| cause.spent() == Spent::InCore).map(Fact::Counted);
    let from_samples = class.is_in_core()
        || cause.shown_by() == ShownBy::Stacks && places.iter().any(|it| it.location.module.is_some());
    let measured: f64 = charges.iter().filter(|(charge, _)| stalls.is_measured(charge)).map(|(_, share)| share).sum();
    let serving = 1.0 - ledger.share_of(Cause::Idle);
    let facts = Vec::from_iter(spread.into_iter().chain(counted).chain(facts::of(grounds, class, functions)));
    let data = data::of(grounds, cause, charges);
    let advice = match (advice::advise(recording, ledger, class, policy), places.first()) {
        _ if facts.iter().any(|fact| matches!(fact, Fact::DelayedAcks { .. })) => Advice::SendAtOnce,
        _ if facts.iter().any(|it| matches!(it, Fact::Lock { holding: Some(Holding { wait: Some(_), .. }), .. })) => {
            Advice::WaitOutsideLock
        }
        (advice, Some(place)) => {
            let change = advice::change(grounds, class, place, &data, &facts).map(|it| Advice::Change(it.into()));
            let closer = change.or(advice::of_call(place, policy)).filter(|_| matches!(advice, Advice::Usual { .. }));
            advice::fit_to_place(closer.unwrap_or(advice), cause, &place.location)
        }
        (advice, None) => advice,
    };
    Finding {
        cause,
        detail,
        share,
        basis: match grounds.agreement {
            _ if !from_samples && !grounds.is_file() => Basis::Os,
            _ if measured > share / 2.0 => Basis::PreciseSamples,
            Agreement::Overruled(_) if cause.spent() == Spent::InCore => Basis::Counters,
            _ => basis_of(grounds.recording.run.source),
        },
        facts,
        data,
        advice,
        saving: None,
        is_tunable: false,
        form: facts::form(grounds, class),
        serving: (ledger.is_server && cause != Cause::Idle && serving < 1.0 - policy.negligible).then_some(serving),
        places,
    }
}

/// The largest places, and how many there are in all.
fn places(grounds: Grounds, charges: &[(Charge, f64)], detail: Option<Detail>) -> (Vec<Place>, usize) {
    let Grounds { recording, roles, .. } = grounds;
    if detail == Some(Detail::Neighbour) {
        let places = neighbours(&recording.run.limits.neighbours, charges.iter().map(|(_, share)| share).sum());
        return (places, 0);
    }
    let has_several =
        recording.ties.lifetimes.iter().any(|it| it.leader.is_none() && it.starter.is_some() && !it.is_fork);
    let located = charges.iter().filter_map(|&(charge, share)| {
        let found =
            charge.site.and_then(|site| places::locate_beyond(recording, site, roles.at(site.stack).duty_depth));
        // Among the programs of a job, one that came without its sources is changed by its command line alone.
        let is_tool = has_several
            && found.as_ref().is_none_or(|it| {
                it.location.file.is_none() && (it.location.function.is_none() || is_installed(&it.location))
            });
        let tool = charge.process.filter(|_| is_tool).map(|process| &recording.threads[process.index()].name);
        let found = found.or(tool.map(|_| Found::default()))?;
        Some(((tool, tool.is_none().then(|| found.group.clone())), (found, charge, share)))
    });
    let summed = |((tool, _), sites): ((Option<_>, _), Vec<(Found, Charge, f64)>)| {
        (sites.iter().map(|(.., share)| share).sum::<f64>(), (tool.is_some(), sites))
    };
    let mut groups = Vec::from_iter(grouped(located).into_iter().map(summed));
    groups.order_by(|a, b| b.0.total_cmp(&a.0));
    let functions =
        groups.iter().map(|(_, (is_tool, sites))| (&sites[0].0.group, sites[0].1.process.filter(|_| *is_tool)));
    let all =
        grouped(functions.map(|((name, file, start), tool)| ((name, file, name.is_none().then_some(start), tool), ())))
            .len();
    let listed = groups
        .into_iter()
        .take(MOST_PLACES)
        .enumerate()
        .filter(|(rank, (share, _))| *rank == 0 || *share >= SMALLEST_PLACE);
    let described = listed.filter_map(|(_, (share, (goes_by_command, sites)))| {
        Some(Place { goes_by_command, ..place(grounds, share, &sites, detail)? })
    });
    (described.collect(), all)
}

fn neighbours(neighbours: &[Neighbour], share: f64) -> Vec<Place> {
    let all: f64 = neighbours.iter().map(|neighbour| neighbour.cpus).sum();
    let places = neighbours.iter().take(MOST_PLACES).map(|&Neighbour { ref pids, ref command, cpus }| {
        let location = Location { command: Some(command_line(command)), ..Location::default() };
        Place {
            processes: pids.len(),
            ..Place::plain(location, share * cpus / all, Some(Clue::TakesCpus { pids: pids.clone(), cpus }))
        }
    });
    places
        .enumerate()
        .filter(|(rank, place)| *rank == 0 || place.share >= SMALLEST_PLACE)
        .map(|(_, place)| place)
        .collect()
}

/// A function, at its most costly line.
fn place(grounds: Grounds, share: f64, sites: &[(Found, Charge, f64)], detail: Option<Detail>) -> Option<Place> {
    let line = heaviest(sites.iter().map(|(found, _, share)| ((&found.location.file, found.location.line), *share)))?;
    let on_line = || sites.iter().filter(|(found, ..)| (&found.location.file, found.location.line) == line);
    let offset = heaviest(on_line().map(|(found, _, share)| (found.location.offset, *share)))?;
    let (found, ..) = on_line().find(|(found, ..)| found.location.offset == offset)?;
    // A clue of another kind would be shown as the evidence for a summary that it speaks against.
    let is_alike = |charge: &Charge| charge.class.detail == detail;
    let has_alike = sites.iter().any(|(_, charge, _)| is_alike(charge));
    let telling = sites.iter().filter(|(_, charge, _)| is_alike(charge) || !has_alike);
    let clue =
        heaviest(telling.map(|(_, charge, share)| (charge.clue, *share)))?.map(|it| grounds.stalls.clues[it].clone());
    let through = heaviest(on_line().map(|(found, _, share)| (&found.through, *share)))?;
    // How a runtime collects, or takes its own lock, is not for the user to change.
    let is_runtimes_affair = sites[0].1.class.cause == Cause::Gc || sites[0].1.class == Class::INTERPRETER_LOCK;
    let own: f64 = sites.iter().filter(|(found, ..)| found.through == *through).map(|(.., share)| share).sum();
    let callee = through
        .clone()
        .filter(|_| !is_runtimes_affair)
        .map(|name| Callee { name, share: (own < WHOLE_PLACE * share).then_some(own) });
    let by_process = || sites.iter().filter_map(|(_, charge, share)| Some((charge.process?, *share)));
    let command = heaviest(by_process()).map(|process| command_of(grounds.recording, process));
    let place = Place::plain(Location { command, ..found.location.clone() }, share, clue);
    Some(Place { callee, processes: grouped(by_process()).len().max(1), ..place })
}
