//! Reads the frames of the Python processes among those that are watched.

mod budget;
mod interpreters;
mod reader;
mod timers;

use stallscope_evidence::Gap;
use stallscope_inspect::python;
use stallscope_runtimes::CPYTHON;

pub(crate) use budget::Budget;
pub(crate) use interpreters::Interpreters;
pub(crate) use reader::Reading;
pub(crate) use timers::ScriptTimers;

pub(crate) fn note_of_cut_stacks() -> Gap {
    Gap::DeepFrames { runtime: CPYTHON.name.into(), frames: python::DEEPEST }
}
