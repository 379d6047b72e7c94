//! Times, sources of evidence, and placeholders.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::time::Duration;

use clap::ValueEnum;
use stallscope_collect::SourceChoice;

#[derive(Clone, Copy, ValueEnum)]
pub enum Source {
    /// Timer samples from perf events
    Perf,
    /// Samples by briefly stopping threads
    Ptrace,
    /// /proc and rusage alone
    Os,
}

impl From<Source> for SourceChoice {
    fn from(source: Source) -> Self {
        match source {
            Source::Perf => Self::Perf,
            Source::Ptrace => Self::Ptrace,
            Source::Os => Self::Os,
        }
    }
}

pub fn parse_time(text: &str) -> Result<Duration, String> {
    let time = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    time.ok_or_else(|| "expected a time such as 500ms, 1.5s or 2m".into())
}

pub fn parse_positive_time(text: &str) -> Result<Duration, String> {
    Some(parse_time(text)?).filter(|time| !time.is_zero()).ok_or_else(|| "it must be longer than 0".into())
}

/// None if `word` lacks the placeholder.
pub fn fill(word: &OsStr, placeholder: &str, number: u32) -> Option<OsString> {
    let (mut out, mut rest) = (Vec::new(), word.as_bytes());
    while let Some(at) = rest.windows(placeholder.len()).position(|part| part == placeholder.as_bytes()) {
        out.extend([&rest[..at], number.to_string().as_bytes()].concat());
        rest = &rest[at + placeholder.len()..];
    }
    (!out.is_empty()).then(|| OsString::from_vec([&out, rest].concat()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn impossible_times_are_refused() {
        for text in ["", "-1", "nan", "inf", "1e30", "1,5", "soon"] {
            assert!(parse_time(text).is_err(), "{text}");
        }
        assert!(parse_positive_time("0s").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_spelling_of_a_time_agrees(quarters in 0..100_000u64) {
            let seconds = quarters as f64 / 4.0;
            for text in [format!("{seconds}"), format!("{seconds}s"), format!("{} ms", quarters * 250)] {
                prop_assert_eq!(parse_time(&text), Ok(Duration::from_millis(quarters * 250)));
            }
        }
    }
}
