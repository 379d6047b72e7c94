//! How a loop's way through an array fits the way in which that is laid out.

use std::collections::BTreeMap;

use stallscope_disasm::Motion;

use super::claims::Claims;
use crate::order::set_of;
use crate::points::{Loop, Walker};
use crate::significance::Precision;
use crate::{DataName, Fields, Order};

/// Returns the fields that a loop uses, if they are a small part of each element.
pub(super) fn few_fields(claims: &Claims, looped: Option<&Loop>, data: &DataName) -> Option<Fields> {
    let (&Claims { points, policy, .. }, DataName::Variable(array)) = (claims, data) else { return None };
    let (looped, element_bytes) = (looped.filter(|looped| looped.calls.is_empty())?, array.element.bytes);
    let name_at = |instruction| points.data.sighted.at(instruction, None);
    let may_be_of_it =
        |it: &Walker| it.stride.is_some_and(|it| it.is_multiple_of(element_bytes)) && name_at(it.instruction).is_none();
    let used = looped.accesses.iter().filter_map(|&instruction| name_at(instruction));
    let used = used.filter(|other| other.is_same_array_as(array)).map(|it| {
        let (path, bytes) = it.field.as_ref()?;
        Some((path.split(['.', '%']).next()?.to_owned(), *bytes))
    });
    let used: BTreeMap<String, u64> =
        used.collect::<Option<_>>().filter(|_| !looped.walkers.iter().any(may_be_of_it))?;
    let stalls =
        looped.points.iter().map(|&point| &points.all[point]).filter(|it| points.variable_of(it) == Some(array));
    let are_written = stalls.filter_map(|it| it.stall).any(|stall| stall.updates);
    let used_bytes = used.values().fold(0u64, |all, &it| all.saturating_add(it));
    (used_bytes > 0 && used_bytes as f64 <= policy.mostly * element_bytes as f64 && array.is_array).then(|| Fields {
        names: used.into_keys().collect(),
        used_bytes,
        element_bytes,
        are_written,
    })
}

/// `addresses` are those that the strided access was seen to use.
pub(super) fn order(claims: &Claims, looped: &Loop, strided: &Walker, addresses: &[u64]) -> Order {
    let (line_bytes, stride) = (claims.points.core.line_bytes, strided.stride.unwrap_or(1));
    let columns = set_of(addresses.iter().map(|address| address % stride));
    let moves_across =
        Precision::Rough.is_met_by(columns.len()) && strided.outer_stride.is_none_or(|it| it % stride <= line_bytes);
    let moving = looped.walkers.iter().filter(|it| it.motion != Motion::Fixed && it.stride.is_some());
    let (in_order, across): (Vec<_>, Vec<_>) =
        moving.partition(|it| it.stride <= Some(line_bytes * it.sites.len() as u64));
    match () {
        () if !moves_across => Order::Unknown,
        // A sum of products has one of each too, but there the other becomes a constant of the inner loop.
        () if in_order.len() > across.len() || in_order.iter().any(|other| other.stores || strided.stores) => {
            Order::Crossed
        }
        () => Order::Reversed,
    }
}
