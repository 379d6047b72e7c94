//! The memory of a sampled thread: the copy of its stack, and for the rest the process as it is now.

use std::cell::{Cell, OnceCell, RefCell};

use foldhash::HashMap;
use stallscope_inspect::{Peek, Remote};

const PAGE: u64 = 4096;
/// One look reads no more pages, and takes no more steps through DWARF's expressions.
const MOST_PAGES: usize = 256;
const MOST_STEPS: u32 = 100_000;

pub(crate) struct Memory<'a> {
    process: Remote,
    stack: (u64, &'a [u8]),
    pages: RefCell<HashMap<u64, Option<Vec<u8>>>>,
    mappings: OnceCell<Vec<u64>>,
    steps: Cell<u32>,
}

impl<'a> Memory<'a> {
    pub fn of(pid: u32, stack_pointer: u64, stack: &'a [u8]) -> Self {
        let (pages, mappings, steps) = Default::default();
        Self { process: Remote(pid), stack: (stack_pointer, stack), pages, mappings, steps }
    }

    /// Returns None once the look has had all its steps.
    pub fn take_step(&self) -> Option<()> {
        (self.steps.get() < MOST_STEPS).then(|| self.steps.set(self.steps.get() + 1))
    }

    /// Returns the start of the last mapping that starts at or below an address.
    pub fn mapping_before(&self, address: u64) -> Option<u64> {
        let starts = self.mappings.get_or_init(|| {
            let maps = std::fs::read(format!("/proc/{}/maps", self.process.0)).unwrap_or_default();
            let start_in = |line: &str| u64::from_str_radix(line.split('-').next()?, 16).ok();
            String::from_utf8_lossy(&maps).lines().filter_map(start_in).collect()
        });
        starts[..starts.partition_point(|&start| start <= address)].last().copied()
    }

    pub fn is_on_stack(&self, address: u64) -> bool {
        self.mapping_before(address) == self.mapping_before(self.stack.0)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.number(address, 8)
    }

    pub fn number(&self, address: u64, size: usize) -> Option<u64> {
        let of = |bytes: &[u8], offset: u64| {
            let own = bytes.get(usize::try_from(offset).ok()?..)?.get(..size.min(8))?;
            Some(own.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
        };
        of(self.stack.1, address.wrapping_sub(self.stack.0)).or_else(|| {
            let (mut pages, start) = (self.pages.borrow_mut(), address / PAGE * PAGE);
            (pages.len() < MOST_PAGES || pages.contains_key(&start)).then_some(())?;
            let page = pages.entry(start).or_insert_with(|| {
                let mut page = vec![0; PAGE as usize];
                self.process.fill(start, &mut page).map(|()| page)
            });
            of(page.as_deref()?, address - start)
        })
    }
}
