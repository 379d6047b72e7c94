//! Reads a counter without entering the kernel.
//!
//! An event's first page says which register holds it and what to add. The kernel rewrites the page
//! whenever the thread is switched in, and then changes `lock`, so a read that saw a change is redone.

use std::arch::asm;
use std::ptr::{self, NonNull};
use std::sync::atomic::{Ordering, compiler_fence};

use perf_event_open_sys::bindings::perf_event_mmap_page;

use super::generation::Generation;
use crate::{Event, Reading};

const MAY_READ_REGISTER: u64 = 1 << 2;
const HAS_CLOCK: u64 = 1 << 3;
const CLOCK_IS_SHORT: u64 = 1 << 5;

pub(super) struct Page {
    pub view: View,
    generation: Generation,
}

/// Valid while its page lives, in the generation that mapped it.
#[derive(Clone, Copy)]
pub(super) struct View(NonNull<perf_event_mmap_page>);

macro_rules! field {
    ($page:expr, $($name:ident).+) => {
        // SAFETY: the page is mapped for as long as its generation lasts, which callers have checked.
        unsafe { (&raw const (*$page.0.as_ptr()).$($name).+).read_volatile() }
    };
}

impl Page {
    /// None where user code may not read the registers.
    pub fn map(event: &Event, generation: Generation) -> Option<Self> {
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), 1, libc::PROT_READ, libc::MAP_SHARED, event.raw_fd(), 0) };
        let page = Self { view: View(NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED)?), generation };
        (field!(page.view, __bindgen_anon_1.capabilities) & MAY_READ_REGISTER != 0).then_some(page)
    }
}

impl View {
    /// None if it is off its counter, ever was, or moved meanwhile.
    #[inline(always)]
    pub fn whole_count(self) -> Option<u64> {
        let lock = field!(self, lock);
        compiler_fence(Ordering::SeqCst);
        let count = self.count().filter(|_| field!(self, time_enabled) == field!(self, time_running))?;
        compiler_fence(Ordering::SeqCst);
        (field!(self, lock) == lock).then_some(count)
    }

    /// None if only the kernel can tell.
    #[inline]
    pub fn reading(self) -> Option<Reading> {
        self.consistently(|| {
            let count = self.count()?;
            let (enabled_ns, running_ns) = (field!(self, time_enabled), field!(self, time_running));
            // Old times do no harm while there is nothing to scale.
            let age_ns = self.age_ns().or((enabled_ns == running_ns).then_some(0))?;
            Some(Reading {
                count,
                enabled_ns: enabled_ns.wrapping_add(age_ns),
                running_ns: running_ns.wrapping_add(age_ns).max(1),
            })
        })
    }

    #[inline(always)]
    fn consistently<T>(self, read: impl Fn() -> T) -> T {
        loop {
            let lock = field!(self, lock);
            compiler_fence(Ordering::SeqCst);
            let value = read();
            compiler_fence(Ordering::SeqCst);
            if field!(self, lock) == lock {
                return value;
            }
        }
    }

    #[inline(always)]
    fn count(self) -> Option<u64> {
        let index = field!(self, index);
        let unused = 64u32.wrapping_sub(field!(self, pmc_width).into());
        // SAFETY: the kernel has just said that this thread may read this register.
        let value = unsafe { read_register(index) }?;
        Some((value.wrapping_shl(unused) as i64).wrapping_shr(unused).wrapping_add(field!(self, offset)) as u64)
    }

    /// Since the kernel wrote the page.
    #[inline(always)]
    fn age_ns(self) -> Option<u64> {
        let abilities = Some(field!(self, __bindgen_anon_1.capabilities)).filter(|bits| bits & HAS_CLOCK != 0)?;
        let mut ticks = read_clock();
        if abilities & CLOCK_IS_SHORT != 0 {
            let base = field!(self, time_cycles);
            ticks = base.wrapping_add(ticks.wrapping_sub(base) & field!(self, time_mask));
        }
        let scaled =
            (u128::from(ticks) * u128::from(field!(self, time_mult))).wrapping_shr(field!(self, time_shift).into());
        Some(field!(self, time_offset).wrapping_add(scaled as u64))
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        if self.generation.is_current() {
            // SAFETY: this is the mapping that `map` made. After a fork, something else may lie there.
            unsafe { libc::munmap(self.view.0.as_ptr().cast(), 1) };
        }
    }
}

/// Indexes count from 1. The kernel gives 0 for an event that is off its counter, or may not be read.
///
/// # Safety
/// The thread must be allowed to read the register, or it gets a signal.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn read_register(index: u32) -> Option<u64> {
    let register = index.checked_sub(1)?;
    let (low, high): (u32, u32);
    // SAFETY: the caller vouches for the register. The fence lets earlier instructions finish.
    unsafe { asm!("lfence", "rdpmc", in("ecx") register, out("eax") low, out("edx") high, options(nostack)) };
    Some(u64::from(high) << 32 | u64::from(low))
}

/// # Safety
/// The thread must be allowed to read the register, or it gets a signal.
#[cfg(target_arch = "aarch64")]
#[inline(always)]
unsafe fn read_register(index: u32) -> Option<u64> {
    let value: u64;
    macro_rules! read_one_of {
        ($($number:literal)*) => {
            match index.wrapping_sub(1) {
                $($number => asm!("isb", concat!("mrs {}, pmevcntr", $number, "_el0"), out(reg) value, options(nostack)),)*
                31 => asm!("isb", "mrs {}, pmccntr_el0", out(reg) value, options(nostack)),
                _ => return None,
            }
        };
    }
    // SAFETY: the caller vouches for the register. The barrier lets earlier instructions finish.
    unsafe { read_one_of!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30) };
    Some(value)
}

#[inline(always)]
fn read_clock() -> u64 {
    let ticks: u64;
    // SAFETY: the page says that user code may read the clock, and this touches no memory.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("rdtsc", "shl rdx, 32", "or rax, rdx", out("rax") ticks, out("rdx") _, options(nomem, nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack));
    }
    ticks
}
