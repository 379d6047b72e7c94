//! The known name that a mistyped one is closest to.

const LONGEST_NAME: usize = 100;

/// Words to end a message with, if one of `known` is close to `typed`.
pub fn suggestion(typed: &str, known: impl IntoIterator<Item = String>) -> Option<String> {
    let plain = |name: &str| name.to_lowercase().replace(['_', '.', ':'], "-");
    let typed = Some(plain(typed)).filter(|typed| typed.len() <= LONGEST_NAME)?;
    let scored = known.into_iter().map(|name| (strsim::normalized_damerau_levenshtein(&typed, &plain(&name)), name));
    let (_, best) = scored.filter(|(score, _)| *score >= 0.55).min_by(|a, b| b.0.total_cmp(&a.0))?;
    Some(format!("did you mean `{best}`?"))
}
