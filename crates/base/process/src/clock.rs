//! Time as the kernel stamps it on records.

use std::time::Duration;

use nix::sys::prctl;
use stallscope_perf_sys::own::monotonic_ns;

pub use stallscope_perf_sys::own::cpu_ns as own_cpu_ns;

pub const MILLISECOND: u64 = 1_000_000;

pub fn nanoseconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

/// Nanoseconds since watching began.
#[derive(Clone, Copy)]
pub struct Clock {
    origin_ns: u64,
}

impl Clock {
    pub fn start() -> Self {
        Self { origin_ns: monotonic_ns() }
    }

    pub fn now(self) -> u64 {
        self.since_start(monotonic_ns())
    }

    pub fn origin_ns(self) -> u64 {
        self.origin_ns
    }

    pub fn since_start(self, monotonic_ns: u64) -> u64 {
        monotonic_ns.saturating_sub(self.origin_ns)
    }
}

/// Spreads looks evenly over a range, so that they do not fall in step with a periodic program.
#[derive(Default)]
pub struct Jitter(f64);

impl Jitter {
    /// A fraction from 0 to 1, by golden-ratio steps.
    pub fn draw(&mut self) -> f64 {
        self.0 = (self.0 + 0.618_033_988_749_895).fract();
        self.0
    }
}

/// Asks to run as soon as our timers expire. With every CPU busy, a recent scheduler otherwise lets
/// us wait for the end of another thread's slice, and we would see the program only when it pauses.
/// A short slice of our own needs no privilege; kernels before 6.12 ignore it.
pub struct PromptWaking {
    slack_ns: Option<i32>,
}

impl PromptWaking {
    /// It lasts until this is dropped, since a command that we start later would inherit it.
    pub fn start() -> Self {
        const SHORTEST_SLICE_NS: u64 = 100_000;
        let slack_ns = prctl::get_timerslack().ok();
        let _ = prctl::set_timerslack(1_000);
        set_slice(SHORTEST_SLICE_NS);
        Self { slack_ns }
    }
}

impl Drop for PromptWaking {
    fn drop(&mut self) {
        let _ = prctl::set_timerslack(self.slack_ns.unwrap_or(0) as _);
        set_slice(0);
    }
}

/// 0 is the default.
fn set_slice(slice_ns: u64) {
    let size = size_of::<libc::sched_attr>();
    // SAFETY: all zeros are a valid `sched_attr`, and both calls use no more than `size` bytes of it.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let is_known = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0;
        if is_known && attributes.sched_policy == libc::SCHED_OTHER as u32 {
            attributes.sched_runtime = slice_ns;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// Such as "Sat Dec 26 07:02:09 2026".
pub fn local_time() -> String {
    let mut text = [0u8; 64];
    // SAFETY: `time` may be given null, and `ctime_r` writes at most 26 bytes.
    unsafe { libc::ctime_r(&libc::time(std::ptr::null_mut()), text.as_mut_ptr().cast()) };
    String::from_utf8_lossy(&text).trim_end_matches(['\n', '\0']).to_owned()
}

/// How long a child gets to act on a signal before we report without waiting for it.
pub const GRACE: Duration = Duration::from_secs(1);
