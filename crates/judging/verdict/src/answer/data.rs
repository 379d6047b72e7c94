//! The variables that a finding's time goes to.

use super::grounds::Grounds;
use crate::charge::Charge;
use crate::finding::reported;
use crate::order::{Order, grouped};
use crate::points::Point;
use crate::sorting::heaviest;
use crate::{Cause, Clue, DataName, DataShare, Detail, Named};

const MOST_LISTED: usize = 8;
/// Only so many of the largest are compared with each other.
const MOST_MERGED: usize = 256;

type Uses = Vec<(Named, f64)>;

pub(super) fn of(grounds: Grounds, cause: Cause, charges: &[(Charge, f64)]) -> Vec<DataShare> {
    let total = |uses: &Uses| uses.iter().map(|(_, share)| share).sum::<f64>();
    let by_name = grouped(uses(grounds, cause, charges)).into_iter();
    let mut all = Uses::from_iter(by_name.map(|(named, shares)| (named, shares.iter().sum())));
    all.order_by(|a, b| b.1.total_cmp(&a.1));
    all.truncate(MOST_MERGED);
    // One thread often takes all of a shared line's stalls, and what the others write is as much the cause.
    let clues = charges.iter().filter_map(|(charge, _)| Some(&grounds.stalls.clues[charge.clue?]));
    let rivals = clues.flat_map(|clue| if let Clue::SharesLine { rivals, .. } = clue { &rivals[..] } else { &[] });
    all.extend(rivals.take(MOST_MERGED).map(|rival| (rival.clone(), 0.0)));

    // The fields of a shared line are what is to be parted. Elsewhere an array counts as a whole.
    let is_same = |a: &Named, b: &Named| if cause == Cause::Sharing { a.is_same_as(b) } else { a.is_same_array_as(b) };
    let mut arrays: Vec<Uses> = Vec::new();
    for one in all {
        match arrays.iter_mut().find(|uses| is_same(&uses[0].0, &one.0)) {
            Some(uses) => uses.push(one),
            None => arrays.push(vec![one]),
        }
    }
    arrays.retain(|uses| total(uses) >= grounds.policy.smallest_finding / 2.0 || cause == Cause::Sharing);
    arrays.order_by(|a, b| total(b).total_cmp(&total(a)));
    arrays.iter().take(MOST_LISTED).map(|uses| summarize(uses, total(uses), grounds.policy.mostly)).collect()
}

/// The first of `uses` is the largest. Some looks see what others miss, such as the callers that a worker's stack lacks.
fn summarize(uses: &Uses, share: f64, mostly: f64) -> DataShare {
    let (usual, all) = (&uses[0].0, || uses.iter().map(|(named, _)| named));
    let alike = || all().filter(|it| it.name == usual.name);
    let field = heaviest(uses.iter().map(|(it, share)| (&it.field, *share))).cloned().flatten();
    let in_field: f64 = uses.iter().filter(|(it, _)| it.field == field).map(|(_, share)| share).sum();
    let variable = Named {
        field: field.filter(|_| in_field >= mostly * share),
        alias: alike().find_map(|it| it.alias.clone()),
        bytes: alike().find_map(|it| it.bytes),
        allocated_at: all().find_map(|it| it.allocated_at.clone()),
        ..usual.clone()
    };
    DataShare { variable, share: reported(share) }
}

/// Divides each charge's share among the variables of its samples.
fn uses(grounds: Grounds, cause: Cause, charges: &[(Charge, f64)]) -> Uses {
    let (Grounds { points, stalls, .. }, key) = (grounds, |charge: &Charge| (charge.class, charge.site, charge.clue));
    let is_about_data = |it: &&(Charge, f64)| {
        matches!(cause, Cause::Memory | Cause::Sharing | Cause::PageFaults)
            || it.0.class.detail == Some(Detail::Forwarding)
    };
    let shares = grouped(charges.iter().filter(is_about_data).map(|(charge, share)| (key(charge), *share)));
    let own = points.all.iter().zip(&stalls.samples).filter(|(_, judged)| shares.contains_key(&key(&judged.charge)));
    let each =
        grouped(own.map(|(point, judged)| (key(&judged.charge), point))).into_iter().flat_map(|(charge, members)| {
            let share = shares[&charge].iter().sum::<f64>() / members.len() as f64;
            // A sample that has no access of its own is the skid of the one that its clue is about.
            let of_clue = charge.2.and_then(|clue| stalls.clues[clue].data());
            let of_clue = if let Some(DataName::Variable(named)) = of_clue { Some(&**named) } else { None };
            let as_skid = move |point: &Point| {
                of_clue.filter(|_| point.stall.is_none_or(|stall| stall.access.is_none())).cloned()
            };
            members
                .into_iter()
                .filter_map(move |point| Some((name(grounds, cause, point).or_else(|| as_skid(point))?, share)))
        });
    each.collect()
}

fn name(Grounds { recording, points, .. }: Grounds, cause: Cause, point: &Point) -> Option<Named> {
    // An instruction that faults has not run yet.
    if cause == Cause::PageFaults {
        return points.data.sighted.at(*recording.frames_of(point.sample.stack).next()?, None).cloned();
    }
    let by_address = || points.data.named(points.stalled_at(point)?, point.sample.image, point.stall?.address?);
    points.variable_of(point).cloned().or_else(by_address)
}
