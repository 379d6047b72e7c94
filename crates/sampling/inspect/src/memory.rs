//! Another process's memory. Any address may be wrong, so sums of them wrap, and reads fail softly.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::IoSliceMut;
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

const PAGE: u64 = 4096;

pub trait Peek {
    /// Fills all of `bytes`, or fails.
    fn fill(&self, address: u64, bytes: &mut [u8]) -> Option<()>;

    fn array<const N: usize>(&self, base: u64, offset: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(base.wrapping_add(offset), &mut bytes).map(|()| bytes)
    }

    fn word(&self, base: u64, offset: u64) -> Option<u64> {
        self.array(base, offset).map(u64::from_le_bytes)
    }

    fn int(&self, base: u64, offset: u64) -> Option<i32> {
        self.array(base, offset).map(i32::from_le_bytes)
    }

    fn short(&self, base: u64, offset: u64) -> Option<u16> {
        self.array(base, offset).map(u16::from_le_bytes)
    }

    fn byte(&self, base: u64, offset: u64) -> Option<u8> {
        self.array(base, offset).map(u8::from_le_bytes)
    }

    /// No structure that we want is longer than a few megabytes, and a wrong length must not cost more.
    fn bytes(&self, base: u64, offset: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; Some(length).filter(|&it| it <= 4 << 20)? as usize];
        self.fill(base.wrapping_add(offset), &mut bytes).map(|()| bytes)
    }

    /// Returns a C string of up to 128 bytes. It may end just before memory that is not mapped.
    fn c_text(&self, address: u64) -> Option<String> {
        const LONGEST: u64 = 128;
        let bytes = self.bytes(address, 0, LONGEST).or_else(|| self.bytes(address, 0, PAGE - address % PAGE))?;
        Some(std::ffi::CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?.into())
    }
}

/// A copy of some memory, whose first byte has address 0.
impl Peek for [u8] {
    fn fill(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        self.get(usize::try_from(address).ok()?..)?.get(..bytes.len()).map(|own| bytes.copy_from_slice(own))
    }
}

/// The memory of the process that has this thread.
#[derive(Clone, Copy)]
pub struct Remote(pub u32);

impl Peek for Remote {
    fn fill(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let remote = [RemoteIoVec { base: address as usize, len: bytes.len() }];
        match process_vm_readv(Pid::from_raw(self.0 as i32), &mut [IoSliceMut::new(bytes)], &remote) {
            // Some containers forbid the call, and still let the file be read.
            Err(Errno::EPERM | Errno::ENOSYS) => {
                File::open(format!("/proc/{}/mem", self.0)).ok()?.read_exact_at(bytes, address).ok()
            }
            read => (read == Ok(remote[0].len)).then_some(()),
        }
    }
}

/// Remembers the last blocks that were read, for a walk over structures that lie close together and stand still.
pub(crate) struct Remembering<'a, P> {
    memory: &'a P,
    blocks: RefCell<Vec<(u64, Vec<u8>)>>,
}

impl<'a, P> Remembering<'a, P> {
    pub fn new(memory: &'a P) -> Self {
        Self { memory, blocks: RefCell::default() }
    }
}

impl<P: Peek> Peek for Remembering<'_, P> {
    fn fill(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        const MOST_BLOCKS: usize = 32;
        let (mut blocks, offset) = (self.blocks.borrow_mut(), address % PAGE);
        if offset + bytes.len() as u64 > PAGE {
            return self.memory.fill(address, bytes);
        }
        let known = blocks.iter().rposition(|(start, _)| *start == address - offset);
        if known.is_none() {
            let block = self.memory.bytes(address - offset, 0, PAGE)?;
            if blocks.len() == MOST_BLOCKS {
                blocks.clear();
            }
            blocks.push((address - offset, block));
        }
        Peek::fill(&blocks[known.unwrap_or(blocks.len() - 1)].1[..], offset, bytes)
    }
}

/// Returns the ID by which a thread knows itself, which in a container is not ours.
pub fn own_id(tid: u32) -> u32 {
    let status = String::from_utf8_lossy(&fs::read(format!("/proc/{tid}/status")).unwrap_or_default()).into_owned();
    let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
    ids.and_then(|ids| ids.split_whitespace().next_back()?.parse().ok()).unwrap_or(tid)
}
