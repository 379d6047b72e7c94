//! Two threads take one mutex for every small update. Cured: a mutex each.
use std::sync::Mutex;

fn main() {
    let cured = std::env::args().any(|word| word == "cured");
    let tables = [Mutex::new([0u64; 64]), Mutex::new([0u64; 64])];
    std::thread::scope(|scope| {
        for thread in 0..2 {
            let table = &tables[if cured { thread } else { 0 }];
            scope.spawn(move || (0..25_000_000).for_each(|i| table.lock().unwrap()[i % 32] += 1));
        }
    });
    println!("{}", tables[0].lock().unwrap()[0]);
}
