//! perf's CSV and JSON. In some locales it writes decimal commas into both, so no strict parser would do.

use crate::line::{Count, Line, cells, is_time, is_unit, is_value, share};
use crate::number::{looks_like_number, plain};

const SEPARATORS: [char; 6] = [';', '\t', '|', ',', ':', ' '];

/// `[time,][place,[cpus,]]value,unit,event,[cgroup,][variance%,]run,percent[,metric,unit]`. None if it is not that.
pub(crate) fn csv(text: &str) -> Option<Result<Line, String>> {
    SEPARATORS.iter().filter(|separator| text.contains(**separator)).find_map(|&separator| {
        let mut fields = cells(text, separator);
        if separator == ',' && !text.contains('"') {
            mend_decimal_commas(&mut fields);
        }
        csv_fields(&fields, separator)
    })
}

/// In a line without a decimal point, each number with decimals was cut in two. Its neighbours show where.
fn mend_decimal_commas(fields: &mut Vec<String>) {
    if fields.iter().any(|field| field.contains('.') && plain(field).is_some()) {
        return;
    }
    let is_digits =
        |field: &str| !field.is_empty() && field.trim_end_matches('%').bytes().all(|byte| byte.is_ascii_digit());
    // From the right, so that the percentage is found after its run time, and the metric after that.
    for index in (0..fields.len().saturating_sub(1)).rev() {
        let [before, first, second, next] =
            [index.wrapping_sub(1), index, index + 1, index + 2].map(|at| fields.get(at).map_or("", String::as_str));
        let is_time = index == 0 && second.len() == 9 && !next.is_empty() && !is_unit(next);
        let is_scaled = is_unit(next) && next != "ns";
        let is_metric = next.starts_with(['%', '/'])
            || next.starts_with(char::is_alphabetic) && is_digits(before) && !is_unit(next) && index > 4;
        let is_percent = second.len() == 2 && first.len() <= 3 && is_digits(before) && index > 3 && !is_digits(next);
        if is_digits(first)
            && is_digits(second)
            && (is_time || is_scaled || is_metric || is_percent || second.ends_with('%'))
        {
            let decimals = fields.remove(index + 1);
            fields[index] += &format!(".{decimals}");
        }
    }
}

fn csv_fields(fields: &[String], separator: char) -> Option<Result<Line, String>> {
    let mut line = Line {
        time: Some(fields.first()?).filter(|field| is_time(field)).and_then(|field| plain(field)),
        ..Line::default()
    };
    line.shares.extend(fields.windows(2).filter_map(|pair| share(&pair[0], &pair[1])).filter(|_| separator != ' '));
    line.cpus_utilized = fields.windows(2).find(|pair| pair[1] == "CPUs utilized").and_then(|pair| plain(&pair[0]));
    // Before version 3.14, a line was just a value and an event.
    if let [value, event] = fields
        && separator != ' '
        && is_value(value)
        && event.starts_with(char::is_alphabetic)
        && !event.contains(' ')
    {
        return Some(Count::new(event, value, "", None, Some('.')).map(|count| Line { count: Some(count), ..line }));
    }
    let starts_count = |window: &[String]| {
        is_value(&window[0])
            && (window[1].is_empty() || is_unit(&window[1]))
            && window[2].starts_with(char::is_alphabetic)
    };
    let Some(at) = fields.windows(3).position(starts_count) else {
        return (!line.shares.is_empty() && fields.len() > 4).then_some(Ok(line));
    };
    // perf does not quote the separators between a PMU's slashes.
    let (mut event, mut rest) = (fields[at + 2].clone(), &fields[at + 3..]);
    while let [next, others @ ..] = rest
        && (event.matches('/').count() % 2 == 1
            || separator == ':' && next.chars().all(|letter| "ukh".contains(letter)))
    {
        (event, rest) = (format!("{event}{separator}{next}"), others);
    }
    let run = rest.iter().take(3).position(|field| looks_like_number(field));
    let percent = run.and_then(|run| plain(rest.get(run + 1)?));
    if percent.is_none() && (separator == ' ' || !rest.iter().all(String::is_empty)) {
        return None;
    }
    let cgroup = rest[..run.unwrap_or(0)].iter().filter(|field| !field.ends_with('%'));
    line.place =
        Vec::from_iter(fields[usize::from(line.time.is_some()).min(at)..at].iter().chain(cgroup).map(String::as_str))
            .join(" ");
    line.is_summary = fields[0] == "summary";
    // Here a lone mark is the decimal one.
    let mark = fields[at].chars().rfind(|character| ".,".contains(*character));
    Some(
        Count::new(&event, &fields[at], &fields[at + 1], percent, mark)
            .map(|count| Line { count: Some(count), ..line }),
    )
}

pub(crate) fn json(text: &str) -> Option<Result<Line, String>> {
    let body = text.trim().strip_prefix('{').filter(|body| {
        body.contains("\"counter-value\"") || body.contains("\"metric-value\"") || body.contains("\"%")
    })?;
    let field = |name: &str| {
        let value = body.split_once(&format!("\"{name}\""))?.1.trim_start().strip_prefix(':')?.trim_start();
        Some(match value.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next()?,
            None => value.split(['"', '}', ' ']).next()?.trim_end_matches(','),
        })
    };
    // With --metric-only, the names are the keys.
    let columns = body.split('"').filter(|key| key.starts_with('%')).filter_map(|key| share(field(key)?, key));
    let places = ["cpu", "thread", "core", "die", "socket", "node", "cgroup"].into_iter().filter_map(field);
    let count = field("event").zip(field("counter-value")).map(|(event, value)| {
        let percent = field("pcnt-running").and_then(plain);
        Count::new(&event.replace("\\/", "/"), value, field("unit").unwrap_or_default(), percent, None)
    });
    Some(count.transpose().map(|count| {
        Line {
            time: field("interval").and_then(plain),
            place: Vec::from_iter(places).join(" "),
            is_summary: false,
            count,
            cpus_utilized: field("metric-value")
                .filter(|_| field("metric-unit") == Some("CPUs utilized"))
                .and_then(plain),
            shares: Vec::from_iter(
                field("metric-value")
                    .zip(field("metric-unit"))
                    .and_then(|(value, unit)| share(value, unit))
                    .into_iter()
                    .chain(columns),
            ),
        }
    }))
}
