//! The second buffer of an event, into which the hardware itself writes.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, ptr, slice};

use crate::Ring;

/// The shift, the multiplier and the zero that turn the system's ticks into perf's time, and for a narrow counter a recent
/// value and its mask.
type Conversion = ([u64; 3], Option<(u64, u64)>);

#[derive(Debug)]
pub struct TraceBuffer {
    /// Its records say which places have been filled.
    pub ring: Ring,
    start: *const u8,
    bytes: usize,
}

// SAFETY: it is the only user of its mapping, which belongs to no thread.
unsafe impl Send for TraceBuffer {}

impl TraceBuffer {
    /// The ring's owner must be of a PMU that traces. It fails as `Ring::map` does.
    pub fn map(ring: Ring, bytes: usize) -> io::Result<Self> {
        let (bytes, offset) = (bytes.max(2 * ring.page_bytes).next_power_of_two(), ring.page_bytes + ring.data_bytes);
        // SAFETY: the control page is mapped for as long as `ring` lives, and the kernel reads these words only in the call
        // below. A new mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe {
            ((*ring.control).aux_offset, (*ring.control).aux_size) = (offset as u64, bytes as u64);
            // A writable mapping tells the kernel to stop when it is full, and never to overwrite.
            let protection = libc::PROT_READ | libc::PROT_WRITE;
            libc::mmap(
                ptr::null_mut(),
                bytes,
                protection,
                libc::MAP_SHARED,
                ring.owner().raw_fd(),
                offset as libc::off_t,
            )
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { ring, start: start.cast(), bytes })
    }

    /// Copies a place that a record of the ring has named, and gives it back to the kernel with all before it.
    pub fn take(&mut self, place: Range<u64>) -> Vec<u8> {
        // SAFETY: the parts lie within the mapping, and the hardware does not write there until the tail has moved on.
        let part = |part: Range<usize>| unsafe { slice::from_raw_parts(self.start.add(part.start), part.len()) };
        let copy = parts_of(&place, self.bytes).map(part).concat();
        // SAFETY: the control page is mapped, and the word is aligned and read atomically by the kernel.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.ring.control).aux_tail) }.store(place.end, Ordering::Release);
        copy
    }

    /// None if the kernel does not say.
    pub fn clock(&self) -> Option<Conversion> {
        // SAFETY: the control page is mapped. Its owner has yet to be switched on, so the kernel is not rewriting it.
        let (page, capabilities) = unsafe {
            let page = ptr::read_volatile(self.ring.control);
            (page, page.__bindgen_anon_1.__bindgen_anon_1)
        };
        let narrow = (capabilities.cap_user_time_short() == 1).then_some((page.time_cycles, page.time_mask));
        (capabilities.cap_user_time_zero() == 1)
            .then_some(([page.time_shift.into(), page.time_mult.into(), page.time_zero], narrow))
    }
}

/// Offsets grow without end, so a place may wrap round the end of the buffer.
fn parts_of(place: &Range<u64>, capacity: usize) -> [Range<usize>; 2] {
    let start = (place.start % capacity as u64) as usize;
    let end = start + place.end.saturating_sub(place.start).min(capacity as u64) as usize;
    [start..end.min(capacity), 0..end.saturating_sub(capacity)]
}

impl Drop for TraceBuffer {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and no reference into it outlives `take`.
        unsafe { libc::munmap(self.start.cast_mut().cast(), self.bytes) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_wraps_and_never_leaves_the_buffer() {
        assert_eq!(parts_of(&(130..140), 64), [2..12, 0..0]);
        assert_eq!(parts_of(&(120..140), 64), [56..64, 0..12]);
        assert_eq!(parts_of(&(60..u64::MAX), 64), [60..64, 0..60]);
    }
}
