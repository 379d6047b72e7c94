//! Limits how much of our time a slow kind of reading may take.

use std::time::{Duration, Instant};

/// A reading takes at most one part in this many of the time.
const TIME_DIVISOR: u32 = 50;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Budget {
    next: Option<Instant>,
}

impl Budget {
    /// Returns None if the last reading was too recent for its cost.
    pub fn spend<T>(&mut self, read: impl FnOnce() -> T) -> Option<T> {
        let started = Instant::now();
        let result = self.next.is_none_or(|next| next <= started).then(read)?;
        self.next = Some(started + (started.elapsed() * TIME_DIVISOR).min(LONGEST_PAUSE));
        Some(result)
    }
}
