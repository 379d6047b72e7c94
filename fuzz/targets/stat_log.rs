//! The output of `perf stat`, and its verdict.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(log) = stallscope_statlog::read(text, None) {
        stallscope_views::text(&stallscope_analysis::diagnose_log(&log));
    }
});
