//! Numbers as every locale prints them.

/// What a value's field is known to be.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Whole,
    /// With the log's decimal mark, if another line shows it.
    Fractional(Option<char>),
}

const SPACES: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// As a spreadsheet saves large numbers.
fn with_exponent(text: &str) -> Option<(&str, i32)> {
    let (digits, exponent) = text.split_once(['e', 'E']).filter(|(_, exponent)| exponent.starts_with(['+', '-']))?;
    Some((digits, exponent.parse().ok()?))
}

pub(crate) fn looks_like_number(text: &str) -> bool {
    let digits = with_exponent(text).map_or(text, |(digits, _)| digits).trim_start_matches('-');
    digits.starts_with(|first: char| first.is_ascii_digit())
        && digits.ends_with(|last: char| last.is_ascii_digit())
        && digits
            .chars()
            .all(|character| character.is_ascii_digit() || ".,".contains(character) || SPACES.contains(&character))
}

pub(crate) fn parse(text: &str, kind: Kind) -> Result<f64, String> {
    if with_exponent(text).is_some() {
        return plain(text).ok_or_else(|| format!("`{text}` is not a number"));
    }
    let marks = Vec::from_iter(text.match_indices(['.', ',']));
    let decimal = match marks[..] {
        [] => None,
        [(at, mark)] if [3, 4].contains(&(text.len() - at - 1)) && at < text.len() - at && !text.starts_with('0') => {
            match kind {
                Kind::Whole => None,
                Kind::Fractional(Some(known)) => mark.starts_with(known).then_some(at),
                Kind::Fractional(None) => {
                    return Err(format!(
                        "`{text}` may have a decimal mark or grouped digits; run perf with LC_ALL=C, or keep its lines of elapsed time"
                    ));
                }
            }
        }
        [(at, _)] => Some(at),
        [(_, first), .., (at, last)] => (first != last).then_some(at),
    };
    let (whole, fraction) = decimal.map_or((text, "0"), |at| (&text[..at], &text[at + 1..]));
    let groups = Vec::from_iter(whole.split(|character| ".,".contains(character) || SPACES.contains(&character)));
    // Indian locales group in twos above the thousands.
    let is_grouped_well = groups[1..].iter().all(|group| (2..=4).contains(&group.len()))
        && (groups.len() == 1 || groups[groups.len() - 1].len() > 2);
    let number = format!("{}.{fraction}", groups.concat()).parse::<f64>().ok();
    number.filter(|number| is_grouped_well && number.is_finite()).ok_or_else(|| format!("`{text}` is not a number"))
}

pub(crate) fn plain(text: &str) -> Option<f64> {
    text.trim().trim_end_matches('%').replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_ambiguous_number_needs_the_logs_decimal_mark() {
        assert!(parse("1,234", Kind::Fractional(None)).unwrap_err().contains("LC_ALL=C"));
        assert_eq!([',', '.'].map(|mark| parse("1,234", Kind::Fractional(Some(mark)))), [Ok(1.234), Ok(1234.0)]);
        assert!(parse("1.2.3", Kind::Whole).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_locale_reads_back(whole in 0..1u64 << 44, shift in 0..44u32, cents in 0..100u64, size in 3..=4usize, locale in 0..6usize) {
            let (whole, (group, point)) = (whole >> shift, [("", '.'), (",", '.'), (".", ','), (" ", ','), ("\u{202f}", ','), ("'", '.')][locale]);
            let digits = whole.to_string();
            let grouped = Vec::from_iter(digits.as_bytes().rchunks(size).rev().map(String::from_utf8_lossy)).join(group);
            prop_assert_eq!(parse(&grouped, Kind::Whole), Ok(whole as f64));
            let fractional = parse(&format!("{grouped}{point}{cents:02}"), Kind::Fractional(None));
            prop_assert_eq!(fractional, Ok(format!("{whole}.{cents:02}").parse().unwrap()));
        }
    }
}
