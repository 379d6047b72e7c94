//! Internal to stallscope: reads what `perf stat` printed, as people save and paste it, and works out its metrics.
#![forbid(unsafe_code)]

mod combine;
mod counts;
mod interpret;
mod line;
mod machine;
mod number;
mod remedy;
mod runs;
mod text;

pub use interpret::read;

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("it is neither a recording nor the output of `perf stat`; make one with `stallscope diagnose --save FILE`")]
    NoCounts,
    #[error("line {line}: {problem}")]
    Line { line: usize, problem: String },
}
