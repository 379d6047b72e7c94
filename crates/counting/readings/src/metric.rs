//! The values of metrics, from a table of counts.

use std::collections::{BTreeSet, HashMap};

use stallscope_formulas::Metric;

use crate::{Count, Place, Reason, Table, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct MetricRow {
    /// An index into the metrics that were asked for.
    pub metric: usize,
    pub place: Place,
    /// Before it is scaled to its unit, or a few words on why there is none.
    pub value: Result<f64, String>,
    /// That of its least covered event.
    pub coverage: f64,
    pub is_thin: bool,
    pub is_suspect: bool,
    /// False where it has no value because there was nothing to count.
    pub is_failure: bool,
    /// The reason then has the figure in it.
    pub is_impossible: bool,
}

impl MetricRow {
    /// For where a value cannot carry a mark.
    pub fn trusted(&self) -> Result<f64, String> {
        self.value
            .clone()
            .and_then(|value| if self.is_thin { Err("counted too briefly to trust".into()) } else { Ok(value) })
    }
}

/// By place, and in each in the order of the metrics.
pub fn metric_rows(metrics: &[Metric], table: &Table) -> Vec<MetricRow> {
    if metrics.is_empty() {
        return Vec::new();
    }
    let counts: HashMap<_, _> = table.rows.iter().map(|row| ((row.event, &row.place), &row.count)).collect();
    let elapsed = Count::measured(table.elapsed_ns as f64, table.elapsed_ns);
    let mut all = Vec::new();
    for place in BTreeSet::from_iter(table.rows.iter().map(|row| &row.place)) {
        // Elapsed time has one row, and holds for all places.
        let count = |&(event, name): &(usize, &String)| {
            if name == "duration_time" { Some(&elapsed) } else { counts.get(&(event, place)).copied() }
        };
        let rows = metrics.iter().enumerate().filter_map(|(index, metric)| {
            let names = metric.formula.iter().flat_map(|formula| &formula.inputs);
            let inputs: Option<Vec<&Count>> =
                metric.events.iter().copied().zip(names).map(|input| count(&input)).collect();
            let presence = metric.presence.and_then(|event| counts.get(&(event, place))).map(|count| count.coverage);
            Some(row(index, metric, place, &inputs?, presence))
        });
        let mut rows = Vec::from_iter(rows);
        for index in 0..rows.len() {
            let own = &metrics[rows[index].metric].info;
            let is_meant = |row: &&MetricRow, name: &str| {
                let other = &metrics[row.metric].info;
                (other.layer, &other.pmu) == (own.layer, &own.pmu) && other.name.eq_ignore_ascii_case(name)
            };
            let value_of = |name: &str| rows.iter().find(|row| is_meant(row, name))?.value.clone().ok();
            rows[index].is_suspect = !rows[index].is_thin && metrics[rows[index].metric].is_suspect(value_of);
        }
        all.extend(rows);
    }
    all
}

fn row(index: usize, metric: &Metric, place: &Place, inputs: &[&Count], presence: Option<f64>) -> MetricRow {
    // Unscaled counts of different parts of the run are brought to the time on their type of core, or else to the
    // largest of those parts.
    let partial = || inputs.iter().filter(|count| matches!(count.value, Value::Partial(_)));
    let largest = partial().map(|count| count.coverage).fold(presence.unwrap_or(0.0), f64::max);
    let number = |count: &&Count| match count.value {
        Value::Partial(number) if count.coverage > 0.0 => number * largest / count.coverage,
        _ => count.number().unwrap_or(f64::NAN),
    };
    let reason = inputs.iter().find_map(|count| count.reason());
    let mut is_impossible = false;
    let value = metric.formula.as_ref().map_err(String::clone).and_then(|formula| {
        Metric::value(&metric.info, formula, &Vec::from_iter(inputs.iter().map(number))).map_err(|impossible| {
            is_impossible = reason.is_none() && impossible.is_some();
            match (reason, impossible) {
                (Some(reason), _) => reason.brief(),
                (_, Some(share)) => format!("{:.0}% is impossible; run for longer, or use --exact", 100.0 * share),
                (_, None) => "undefined: it divides by 0, or needs a constant that is not known".into(),
            }
        })
    });
    MetricRow {
        metric: index,
        place: place.clone(),
        is_failure: value.is_err() && reason.is_none_or(Reason::is_failure),
        value,
        coverage: inputs.iter().map(|count| count.coverage).fold(1.0, f64::min),
        is_thin: inputs.iter().any(|count| count.is_thin()) || partial().any(|count| count.is_brief()),
        is_suspect: false,
        is_impossible,
    }
}
