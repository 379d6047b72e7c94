//! The variables that a finding's time goes to.

use std::collections::BTreeMap;

use super::grounds::Grounds;
use crate::charge::Charge;
use crate::finding::reported;
use crate::points::Point;
use crate::sorting::{grouped, heaviest};
use crate::{Cause, Clue, DataName, DataShare, Detail, Named};

const MOST_LISTED: usize = 8;

pub(super) fn of(grounds: Grounds, cause: Cause, charges: &[(Charge, f64)]) -> Vec<DataShare> {
    let Grounds { points, stalls, policy, .. } = grounds;
    let key = |charge: &Charge| (charge.class, charge.site, charge.clue);
    let is_about_data = |it: &&(Charge, f64)| {
        matches!(cause, Cause::Memory | Cause::Sharing | Cause::PageFaults)
            || it.0.class.detail == Some(Detail::Forwarding)
    };
    let shares = grouped(charges.iter().filter(is_about_data).map(|(charge, share)| (key(charge), *share)));
    let own = points.all.iter().zip(&stalls.samples).filter(|(_, judged)| shares.contains_key(&key(&judged.charge)));
    let mut named = Vec::new();
    for (charge, members) in grouped(own.map(|(point, judged)| (key(&judged.charge), point))) {
        let each = shares[&charge].iter().sum::<f64>() / members.len() as f64;
        // A sample that has no access of its own is the skid of the one that its clue is about.
        let of_clue = charge.2.and_then(|clue| stalls.clues[clue].data());
        let of_clue = if let Some(DataName::Variable(named)) = of_clue { Some(&**named) } else { None };
        let has_access = |point: &Point| point.stall.is_some_and(|stall| stall.access.is_some());
        named.extend(members.into_iter().filter_map(|it| {
            Some((name(grounds, cause, it).or_else(|| of_clue.filter(|_| !has_access(it)).cloned())?, each))
        }));
    }

    // Workers' stacks do not show what a caller calls an array, so a name goes by the alias that it has elsewhere.
    let aliases = grouped(named.iter().filter_map(|(it, _)| Some((&*it.name, it.alias.as_deref()?))));
    let only_alias = |name: &str| aliases.get(name).filter(|all| all.iter().all(|it| *it == all[0])).map(|all| all[0]);
    let aliases = BTreeMap::from_iter(aliases.keys().map(|&name| (name, only_alias(name))));
    // The fields of a shared line are what is to be parted. Elsewhere an array counts as a whole.
    let by_array = grouped(named.iter().map(|(it, share)| {
        (
            (
                aliases.get(&*it.name).copied().flatten().unwrap_or(it.outer_name()),
                it.field.as_ref().filter(|_| cause == Cause::Sharing),
            ),
            (it, *share),
        )
    }));
    let all = by_array.into_values().filter_map(|uses| {
        let (usual, share) = (heaviest(uses.iter().copied())?, uses.iter().map(|(_, share)| share).sum::<f64>());
        let in_field: f64 = uses.iter().filter(|(it, _)| it.field == usual.field).map(|(_, share)| share).sum();
        let field = usual.field.clone().filter(|_| in_field > policy.mostly * share);
        let alike = || [usual].into_iter().chain(uses.iter().map(|(it, _)| *it).filter(|it| it.name == usual.name));
        let (alias, bytes) = (alike().find_map(|it| it.alias.clone()), alike().find_map(|it| it.bytes));
        let allocated_at =
            usual.allocated_at.clone().or_else(|| uses.iter().find_map(|(it, _)| it.allocated_at.clone()));
        Some(DataShare {
            variable: Named { field, allocated_at, alias, bytes, ..usual.clone() },
            share: reported(share),
        })
    });
    let mut all = Vec::from_iter(all.filter(|it| it.share >= policy.smallest_finding));
    all.sort_by(|a, b| b.share.total_cmp(&a.share));
    // One thread often takes all of a shared line's stalls, and what the others write is as much the cause.
    for clue in charges.iter().filter_map(|(charge, _)| charge.clue) {
        let Clue::SharesLine { rivals, .. } = &stalls.clues[clue] else { continue };
        for rival in rivals {
            let is_new = all.iter().all(|DataShare { variable, .. }| {
                variable.field != rival.field
                    || variable.name != rival.name && variable.outer_name() != rival.outer_name()
            });
            all.extend(is_new.then(|| DataShare { variable: rival.clone(), share: 0.0 }));
        }
    }
    all.truncate(MOST_LISTED);
    all
}

fn name(Grounds { recording, points, .. }: Grounds, cause: Cause, point: &Point) -> Option<Named> {
    // An instruction that faults has not run yet.
    if cause == Cause::PageFaults {
        return points.data.sighted.at(*recording.frames_of(point.sample.stack).next()?, None).cloned();
    }
    let by_address = || points.data.named(points.stalled_at(point)?, point.sample.image, point.stall?.address?);
    points.variable_of(point).cloned().or_else(by_address)
}
