//! How a loop's way through an array fits the way in which that is laid out.

use std::collections::BTreeMap;

use stallscope_disasm::Motion;

use super::claims::Claims;
use crate::points::{Loop, Walker};
use crate::{DataName, Fields, Order};

/// Returns the fields that a loop uses, if they are a small part of each element.
pub(super) fn few_fields(
    &Claims { points, policy, .. }: &Claims,
    looped: Option<&Loop>,
    data: &DataName,
) -> Option<Fields> {
    let (DataName::Variable(array), Some(looped)) = (data, looped.filter(|looped| looped.calls.is_empty())) else {
        return None;
    };
    let used = looped.accesses.iter().filter_map(|&instruction| points.data.sighted.at(instruction, None));
    let used = used.filter(|other| other.is_same_array_as(array)).map(|it| {
        let (path, bytes) = it.field.as_ref()?;
        Some((path.split(['.', '%']).next()?.to_owned(), *bytes))
    });
    let used: BTreeMap<String, u64> = used.collect::<Option<_>>()?;
    let stalls = looped.points.iter().map(|&point| &points.all[point]);
    let are_written =
        stalls.filter(|it| points.variable_of(it) == Some(array)).any(|it| it.stall.is_some_and(|it| it.updates));
    let (used_bytes, element_bytes) =
        (used.values().fold(0u64, |all, &it| all.saturating_add(it)), array.element.bytes);
    (used_bytes > 0 && used_bytes as f64 <= policy.mostly * element_bytes as f64 && array.is_array).then(|| Fields {
        names: used.into_keys().collect(),
        used_bytes,
        element_bytes,
        are_written,
    })
}

pub(super) fn order(claims: &Claims, looped: &Loop, strided: &Walker, data: &DataName) -> Order {
    let line_bytes = claims.points.core.line_bytes;
    let is_within_lines = |bytes: Option<u64>| bytes.is_some_and(|bytes| bytes <= line_bytes);
    let has_small_elements = matches!(data, DataName::Variable(it) if (1..line_bytes).contains(&it.element.bytes));
    let mut in_order = looped.walkers.iter().filter(|it| it.motion != Motion::Fixed && is_within_lines(it.stride));
    match () {
        () if !is_within_lines(strided.outer_stride) && !has_small_elements => Order::Unknown,
        // A sum of products has one of each too, but there the other becomes a constant of the inner loop.
        () if in_order.any(|other| other.stores || strided.stores) => Order::Crossed,
        () => Order::Reversed,
    }
}
