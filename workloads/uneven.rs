//! Each round gives one new thread nine tenths of the items. Cured: half each.
use std::hint::black_box;

#[inline(never)]
fn digest(items: std::ops::Range<u64>) -> u64 {
    items.fold(0, |sum, item| black_box((sum ^ item).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(9)))
}

fn main() {
    let items = 80_000_000;
    let split = if std::env::args().any(|word| word == "cured") { items / 2 } else { items / 10 };
    for _ in 0..10 {
        std::thread::scope(|scope| [0..split, split..items].map(|part| scope.spawn(|| digest(part))).len());
    }
}
