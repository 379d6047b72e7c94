//! Two threads add to one atomic counter. Cured: a counter each.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[repr(align(128))]
struct Padded(AtomicU64);
static HITS: [Padded; 2] = [Padded(AtomicU64::new(0)), Padded(AtomicU64::new(0))];

fn main() {
    let cured = std::env::args().any(|word| word == "cured");
    std::thread::scope(|scope| {
        for thread in 0..2 {
            let hits = &HITS[if cured { thread } else { 0 }].0;
            scope.spawn(move || (0..100_000_000).for_each(|_| _ = hits.fetch_add(1, Relaxed)));
        }
    });
    println!("{}", HITS[0].0.load(Relaxed));
}
