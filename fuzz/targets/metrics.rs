//! Metrics as users define them, and as recordings store them.
#![no_main]

use stallscope_formulas::{Formula, parse_definitions};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = parse_definitions(text, "metrics.txt");
    let value = Formula::decode(text).and_then(|formula| formula.value(&[1.0, 2.0]));
    assert!(value.is_none_or(f64::is_finite));
});
