//! Two threads make many passes over large vectors. Cured: all passes over one block at a time.
use std::hint::black_box;

fn main() {
    let length = 16 << 20;
    let block = if std::env::args().any(|word| word == "cured") { 2048 } else { length };
    let work = || {
        let mut values = vec![1u64; length];
        for chunk in values.chunks_mut(block) {
            for pass in 0..120 {
                black_box(&mut *chunk).iter_mut().for_each(|value| *value += pass);
            }
        }
        values[7]
    };
    let total = std::thread::scope(|scope| [scope.spawn(work), scope.spawn(work)].map(|thread| thread.join().unwrap()));
    println!("{total:?}");
}
