//! Internal to stallscope: counts for each CPU, socket and cgroup, and serves them to Prometheus.
//!
//! The kernel counts by itself, so nothing is done between scrapes.
#![forbid(unsafe_code)]

mod http;
mod page;
mod totals;

use std::io;
use std::net::TcpListener;
use std::time::{Duration, Instant};

pub use totals::{RunningTotals, Wanted};

/// Metrics are of the time since the last reading, which must be long enough to mean something.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// Returns only if the socket fails.
pub fn serve(listener: TcpListener, running_totals: &mut RunningTotals) -> io::Result<()> {
    let mut latest: Option<(Instant, String)> = None;
    for scrape in http::scrapes(listener)? {
        let (taken, page) = latest
            .take()
            .filter(|(taken, _)| taken.elapsed() < SHORTEST_INTERVAL)
            .unwrap_or_else(|| (Instant::now(), running_totals.page()));
        // Its client may have gone.
        let _ = scrape.send(page.clone());
        latest = Some((taken, page));
    }
    Err(io::Error::other("the listening thread has ended"))
}
