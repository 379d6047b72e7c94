//! Numbers as people read them.

/// In powers of 1024, as caches are sold.
pub fn bytes(amount: u64) -> String {
    let unit = (amount.max(1).ilog2() / 10).min(4) as usize;
    format!("{} {}", rounded(amount as f64 / (1u64 << (10 * unit)) as f64), ["bytes", "KB", "MB", "GB", "TB"][unit])
}

/// One decimal below ten, none above.
pub fn rounded(value: f64) -> f64 {
    if value < 10.0 { (value * 10.0).round() / 10.0 } else { value.round() }
}

/// "1.5 million", "23,000" or "870".
pub fn roughly(amount: f64) -> String {
    match amount {
        1e9.. => format!("{} billion", rounded(amount / 1e9)),
        1e6.. => format!("{} million", rounded(amount / 1e6)),
        1e4.. => format!("{:.0},000", amount / 1e3),
        _ => format!("{amount:.0}"),
    }
}

pub fn percent(share: f64) -> String {
    if (1e-9..0.005).contains(&share) { "<1%".into() } else { format!("{:.0}%", share * 100.0) }
}

pub fn seconds(time: f64) -> String {
    if time < 1.0 { format!("{} ms", rounded(time * 1e3)) } else { format!("{} s", rounded(time)) }
}

/// With three digits, for times that are compared.
pub fn precise_seconds(time: f64) -> String {
    let (value, unit) = [(1.0, "s"), (1e3, "ms")]
        .into_iter()
        .map(|(scale, unit)| (time * scale, unit))
        .find(|(value, _)| *value >= 1.0)
        .unwrap_or((time * 1e6, "µs"));
    format!("{value:.*} {unit}", usize::from(value < 100.0) + usize::from(value < 10.0))
}

/// "1 thread", "3,840 samples".
pub fn count(amount: usize, noun: &str) -> String {
    let mut digits = amount.to_string();
    for position in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    let ending = match amount {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{digits} {noun}{ending}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_naturally() {
        assert_eq!([bytes(0), bytes(1536), bytes(256 << 20)], ["0 bytes", "1.5 KB", "256 MB"]);
        assert_eq!(
            [count(1, "thread"), count(100, "process"), count(1_234_567, "sample")],
            ["1 thread", "100 processes", "1,234,567 samples"]
        );
        assert_eq!([seconds(0.0042), seconds(1.94)], ["4.2 ms", "1.9 s"]);
    }
}
