//! Internal to stallscope: reads what `perf stat`, toplev or likwid-perfctr printed, as people save and paste it, and works out its metrics.
#![forbid(unsafe_code)]

mod columns;
mod combine;
mod counts;
mod interpret;
mod likwid;
mod line;
mod machine;
mod number;
mod observations;
mod prefixes;
mod remedy;
mod runs;
mod text;
mod toplev;
mod unread;

pub use interpret::read;

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error(
        "it is neither a recording nor the output of `perf stat`, toplev or likwid-perfctr; make one with `stallscope diagnose --save FILE`"
    )]
    NoCounts,
    #[error("line {line}: {problem}")]
    Line { line: usize, problem: String },
}
