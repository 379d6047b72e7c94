//! The memory of a sampled thread: the copy of its stack, and for the rest the process as it is now.

use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::os::unix::fs::FileExt;

use foldhash::HashMap;

const PAGE: u64 = 4096;
/// One look reads no more.
const MOST_PAGES: usize = 256;

pub(crate) struct Memory<'a> {
    pid: u32,
    process: File,
    stack: (u64, &'a [u8]),
    pages: RefCell<HashMap<u64, Option<Vec<u8>>>>,
    mappings: OnceCell<Vec<u64>>,
}

impl<'a> Memory<'a> {
    pub fn of(pid: u32, stack_pointer: u64, stack: &'a [u8]) -> Option<Self> {
        let process = File::open(format!("/proc/{pid}/mem")).ok()?;
        Some(Self { pid, process, stack: (stack_pointer, stack), pages: RefCell::default(), mappings: OnceCell::new() })
    }

    /// Returns the start of the last mapping that starts at or below an address.
    pub fn mapping_before(&self, address: u64) -> Option<u64> {
        let starts = self.mappings.get_or_init(|| {
            let maps = std::fs::read(format!("/proc/{}/maps", self.pid)).unwrap_or_default();
            String::from_utf8_lossy(&maps)
                .lines()
                .filter_map(|line| u64::from_str_radix(line.split('-').next()?, 16).ok())
                .collect()
        });
        starts.iter().copied().rfind(|&start| start <= address)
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
                self.process.read_exact_at(&mut page, start).ok().map(|()| page)
            });
            of(page.as_deref()?, address - start)
        })
    }
}
