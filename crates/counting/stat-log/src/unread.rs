//! Finds the lines that were meant as rows of counts and could not be read, so that none is dropped in silence.

/// Every log has some of these, in the names of its events.
const COMMON_WORDS: [&str; 9] =
    ["cycles", "instructions", "branch", "misses", "-clock", "faults", "-loads", "retired", "-switches"];

/// `is_among_counts` is for a line between perf's title and its elapsed time.
pub(crate) fn is_damaged_row(text: &str, is_among_counts: bool) -> bool {
    let counted = text.split_once(" #").map_or(text, |(counted, _)| counted).trim();
    let is_like_csv = [',', ';', '\t', '|'].iter().any(|separator| text.matches(*separator).count() >= 4);
    let lower = text.to_lowercase();
    let names_event = COMMON_WORDS.iter().any(|word| lower.contains(word));
    let starts_with_digit = counted.starts_with(char::is_numeric);
    let has_run_time = text
        .split([',', ';', '\t', '|'])
        .any(|field| field.starts_with("100") || field.len() > 5 && field.parse::<u64>().is_ok());
    // A row that has only a metric, in a unit other than percent, is of no use to us.
    let is_only_metric = text.starts_with([',', ';', '\t']) && !names_event || text.trim_start().starts_with("# ");
    !text.contains("perf ")
        && !is_only_metric
        && (is_like_csv && (names_event || has_run_time) || starts_with_digit && (names_event || is_among_counts))
}

pub(crate) fn note(lines: &[usize]) -> Option<String> {
    Some(format!("Line {} could not be read, and is left out ({} in all).", lines.first()?, lines.len()))
}
