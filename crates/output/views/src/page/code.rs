//! A function's source and assembly, for the page's script.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use serde_json::{Value, json};
use stallscope_hotspots::{Annotation, Hotspots};

use super::phrases::shown;
use crate::grid::file_name;
use crate::lines::{clipped, printable};
use crate::profile::annotation::{caveats, line_shares, place, remark, source_line, worth_showing};
use crate::profile::column_cells;

const LONGEST_REMARK: usize = 1000;
const MOST_INSTRUCTIONS: usize = 500;
/// Source lines on each side of one that is shown for its code.
const CONTEXT: u32 = 3;

/// Lines are `[file, number, text, share]`. Instructions are `[address, text, share, line, remark, looped,
/// figures]`, with null where some are left out.
pub(super) fn of(hotspots: &Hotspots, annotation: &Annotation, thinning: usize) -> Value {
    let (all, most) = (&annotation.instructions, MOST_INSTRUCTIONS / thinning);
    let is_shown = if all.len() <= most / 3 { vec![true; all.len()] } else { worth_showing(annotation, most) };
    let shares = line_shares(annotation);
    let places = BTreeSet::from_iter(
        all.iter().zip(&is_shown).filter(|(_, is_shown)| **is_shown).filter_map(|(it, _)| place(it)),
    );
    let around = places.iter().flat_map(|&(file, line)| {
        (line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT)).map(move |it| (file, it))
    });
    let mut lines =
        IndexSet::<_>::from_iter(around.filter(|&it| places.contains(&it) || source_line(annotation, it).is_some()));
    let of_file =
        |file: &str| shares.iter().filter(|((other, _), _)| *other == file).map(|(_, share)| share).sum::<f64>();
    lines.sort_by_cached_key(|&(file, line)| ((-1e6 * of_file(file)) as i64, file, line));

    let mut instructions = Vec::new();
    for (it, is_shown) in all.iter().zip(is_shown) {
        let line = place(it).and_then(|place| lines.get_index_of(&place));
        let figures =
            column_cells(hotspots.columns(), &it.values).filter(|_| it.samples > 0).map(|(_, cell)| cell.shown());
        match is_shown {
            true => instructions.push(json!([
                format!("{:x}", it.listed.address),
                shown(&it.listed.text),
                it.share,
                line,
                remark(it).map(|remark| clipped(&printable(&remark), LONGEST_REMARK)),
                it.is_looped,
                Vec::from_iter(figures),
            ])),
            false if instructions.last() != Some(&Value::Null) => instructions.push(Value::Null),
            false => {}
        }
    }
    let lines = lines.iter().map(|&place| {
        let text = source_line(annotation, place).unwrap_or_default().replace('\t', "    ");
        json!([shown(file_name(place.0)), place.1, shown(text), shares.get(&place)])
    });
    json!({
        "name": shown(hotspots.functions()[annotation.function].label(hotspots.profile)),
        "module": shown(file_name(hotspots.functions()[annotation.function].module_path(hotspots.profile))),
        "share": annotation.share,
        "columns": Vec::from_iter(hotspots.columns().iter().map(|column| shown(&column.name))),
        "notes": Vec::from_iter(caveats(annotation).iter().map(shown)),
        "is_script": annotation.listing.code.is_empty(),
        "lines": Vec::from_iter(lines),
        "instructions": instructions,
    })
}
