//! Users' own metrics: `name = expression`, alone or one on each line of a file.

use stallscope_catalog::{ANY_CORE, Layer, MetricInfo};

use crate::{MetricError, check_syntax};

const MOST_METRICS: usize = 2000;

/// `origin` names the flag, or the file and line.
pub fn parse_definition(text: &str, origin: &str) -> Result<MetricInfo, MetricError> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_alphabetic() || first == '_')
            && name.chars().all(|character| character.is_alphanumeric() || "_.".contains(character))
    };
    let Some((name, expression)) = text.split_once('=').filter(|(name, _)| is_name(name.trim())) else {
        let expected = "expected a name of letters, digits and underscores, `=` and an expression, as in ipc = instructions / cycles";
        return Err(MetricError::Invalid(expected.into()).within(origin));
    };
    let (name, expression, origin) = (name.trim().into(), expression.trim().into(), origin.into());
    let metric =
        MetricInfo { name, expression, origin, pmu: ANY_CORE.into(), layer: Layer::User, ..MetricInfo::default() };
    check_syntax(&metric.expression).map_err(|error| error.within(&metric.whereabouts())).map(|()| metric)
}

/// Empty lines and those that start with `#` are skipped.
pub fn parse_definitions(text: &str, file: &str) -> Result<Vec<MetricInfo>, MetricError> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')).map(str::trim));
    let mut metrics: Vec<MetricInfo> = Vec::new();
    for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        let metric = parse_definition(line, &format!("{file}:{number}"))?;
        let problem = match metrics.iter().find(|earlier| earlier.name.eq_ignore_ascii_case(&metric.name)) {
            Some(earlier) => format!("it is already defined at {}", earlier.origin),
            None if metrics.len() == MOST_METRICS => format!("a file may have {MOST_METRICS} metrics"),
            None => {
                metrics.push(metric);
                continue;
            }
        };
        return Err(MetricError::Invalid(problem).within(&metric.whereabouts()));
    }
    if metrics.is_empty() { Err(MetricError::Invalid(format!("{file} defines no metric"))) } else { Ok(metrics) }
}
