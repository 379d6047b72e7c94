//! Tells a process from the one that it was forked from.

use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};

/// Changes in the child of a fork, which has its parent's descriptors but none of their pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generation(u64);

impl Generation {
    pub fn now() -> Self {
        static WATCH: Once = Once::new();
        extern "C" fn count() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        // SAFETY: the handler only adds to an atomic, which is allowed between a fork and an exec.
        WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count)) });
        Self(FORKS.load(Ordering::Relaxed))
    }

    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }
}

pub(super) static FORKS: AtomicU64 = AtomicU64::new(0);
