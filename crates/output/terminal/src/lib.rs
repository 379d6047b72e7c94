//! Internal to stallscope: screens to move through and search, on a terminal.
#![forbid(unsafe_code)]

mod drawing;
mod pager;
mod terminal;

pub use pager::{Action, Pager};
pub use terminal::Terminal;
