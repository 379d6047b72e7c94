//! The buffer through which the kernel hands over an event's records.

use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, ptr, slice};

use perf_event_open_sys::bindings::perf_event_mmap_page;

use crate::Event;

const HEADER_BYTES: usize = 8;

/// One page of control words, then a power of two of data.
#[derive(Debug)]
pub struct Ring {
    owner: Event,
    adopted: Vec<Event>,
    pub(crate) control: *mut perf_event_mmap_page,
    pub(crate) page_bytes: usize,
    pub(crate) data_bytes: usize,
    /// Where a record that wraps round the end is put together.
    joined: Vec<u8>,
}

// SAFETY: a ring is the only user of its mapping, which belongs to no thread.
unsafe impl Send for Ring {}

impl Ring {
    /// Fails with EPERM when `bytes` exceeds what is left of the user's locked memory.
    pub fn map(owner: Event, bytes: usize) -> io::Result<Self> {
        // SAFETY: sysconf has no preconditions.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let data_bytes = bytes.max(page_bytes).next_power_of_two();
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe {
            libc::mmap(ptr::null_mut(), page_bytes + data_bytes, protection, libc::MAP_SHARED, owner.raw_fd(), 0)
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { owner, adopted: Vec::new(), control: start.cast(), page_bytes, data_bytes, joined: Vec::new() })
    }

    /// Takes in another event of the same CPU, and keeps it open for as long as the ring.
    pub fn adopt(&mut self, event: Event) -> io::Result<()> {
        event.write_to(&self.owner).map(|()| self.adopted.push(event))
    }

    pub fn owner(&self) -> &Event {
        &self.owner
    }

    /// Passes on each unread record, header included, and gives its space back to the kernel.
    pub fn drain(&mut self, mut visit: impl FnMut(&[u8])) {
        // SAFETY: the control page is mapped for as long as `self` lives; both words are aligned,
        // and the kernel reads and writes them atomically.
        let (head, tail) = unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*self.control).data_head),
                AtomicU64::from_ptr(&raw mut (*self.control).data_tail),
            )
        };
        let (data, capacity) = (self.control.cast::<u8>().wrapping_add(self.page_bytes), self.data_bytes);
        // SAFETY: callers stay within the data area, and between tail and head, where the kernel
        // does not write until the tail has moved on.
        let bytes = |offset: usize, length: usize| unsafe { slice::from_raw_parts(data.add(offset), length) };

        let end = head.load(Ordering::Acquire);
        let mut position = tail.load(Ordering::Relaxed);
        while position < end {
            // Records are multiples of 8 bytes, so a header never wraps.
            let offset = position as usize % capacity;
            let header = bytes(offset, HEADER_BYTES);
            let size = usize::from(u16::from_ne_bytes([header[6], header[7]]));
            if size < HEADER_BYTES || size as u64 > end - position {
                break;
            }
            if offset + size <= capacity {
                visit(bytes(offset, size));
            } else {
                self.joined.clear();
                self.joined.extend_from_slice(bytes(offset, capacity - offset));
                self.joined.extend_from_slice(bytes(0, offset + size - capacity));
                visit(&self.joined);
            }
            position += size as u64;
        }
        tail.store(end, Ordering::Release);
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and no reference into it outlives `drain`.
        unsafe { libc::munmap(self.control.cast(), self.page_bytes + self.data_bytes) };
    }
}
