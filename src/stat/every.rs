//! The value of `--every`.

/// The kernel takes the top bit of a period for a sign.
const LARGEST: f64 = 1e18;

#[derive(Clone, Debug, PartialEq)]
pub struct Every {
    pub period: u64,
    pub event: String,
    /// Whether the period was typed as a time, which suits only a clock.
    pub is_time: bool,
}

pub fn parse(text: &str) -> Result<Every, String> {
    let expected =
        || "expected a whole number and an event, such as 1000000:cycles, 1M:cycles or 1ms:task-clock".to_owned();
    let (amount, event) = text.split_once(':').ok_or_else(expected)?;
    let amount = amount.trim().replace('_', "");
    let suffixes = [("k", 1e3), ("K", 1e3), ("M", 1e6), ("G", 1e9), ("", 1.0)];
    let number =
        suffixes.iter().find_map(|(suffix, factor)| Some(amount.strip_suffix(suffix)?.parse::<f64>().ok()? * factor));
    let time = || humantime::parse_duration(&amount).ok().map(|time| time.as_nanos() as f64);
    let is_whole = |period: &f64| (1.0..=LARGEST).contains(period) && (period - period.round()).abs() < 1e-3;
    let period = number.or_else(time).filter(is_whole).ok_or_else(expected)?;
    Ok(Every { period: period.round() as u64, event: event.to_owned(), is_time: number.is_none() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn impossible_periods_are_refused() {
        for text in
            ["cycles", "0:cycles", "-5:cycles", "1.5:cycles", "1e30:cycles", "nan:cycles", "cycles:1000", "1,000:cs"]
        {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_spelling_of_a_period_agrees(thousands in 1..10_000_000u64) {
            let millions = format!("{}M", thousands as f64 / 1e3);
            for amount in [format!("{thousands}000"), format!("{thousands}_000"), format!("{thousands}e3"), format!("{thousands}k"), millions, format!("{thousands}us")] {
                let expected = Every { period: thousands * 1000, event: "cycles:u".into(), is_time: amount.ends_with('s') };
                prop_assert_eq!(parse(&format!("{amount}:cycles:u")), Ok(expected));
            }
        }
    }
}
