//! What is known of one sample from the code under it.

use stallscope_disasm::Spin;
use stallscope_evidence::Sample;

use super::stall::Stall;

pub(crate) struct Point<'a> {
    pub sample: &'a Sample,
    pub next_of_thread: Option<usize>,
    /// The index of its routine, and of the instruction that was about to run there.
    pub position: Option<(usize, usize)>,
    pub stall: Option<Stall>,
    /// Its innermost loop, as an index into `loops`.
    pub looped: Option<usize>,
    /// The next address of each of that loop's walkers.
    pub ahead: Vec<Option<u64>>,
    pub spin: Option<Spin>,
    /// Set right after a system call instruction, to its number if the code shows it.
    pub syscall: Option<Option<u64>>,
}
