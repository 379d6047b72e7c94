//! Work shared among the cores.

use std::sync::Mutex;
use std::thread;

/// More gain nothing, since one reader feeds them.
const MOST_WORKERS: usize = 32;

pub(crate) fn workers() -> usize {
    thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS)
}

/// Runs `work` on this thread and on as many more as can be started, up to `workers` in all.
pub(crate) fn run<R: Send>(workers: usize, work: impl Fn() -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let others =
            Vec::from_iter((1..workers).filter_map(|_| thread::Builder::new().spawn_scoped(scope, &work).ok()));
        let joined =
            others.into_iter().map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        [work()].into_iter().chain(joined).collect()
    })
}

/// The results are in no particular order.
pub(crate) fn map<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let items = Vec::from_iter(items);
    let (workers, left) = (workers().min(items.len()), Mutex::new(items.into_iter()));
    let done = run(workers, || Vec::from_iter(std::iter::from_fn(|| left.lock().ok()?.next()).map(&work)));
    done.into_iter().flatten().collect()
}
