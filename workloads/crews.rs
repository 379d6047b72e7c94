//! Rust threads that do not scale. The arguments are "slow" or "cured", the flaw, and the number of threads.

use std::hint::black_box;
use std::sync::Mutex;

const PIECES: u64 = 240;

#[inline(never)]
fn grind(seed: u64, steps: u64) -> u64 {
    (0..steps).fold(seed, |x, i| (x ^ x >> 31).wrapping_add(i).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

#[inline(never)]
fn survey(seed: u64) -> u64 {
    (0..1_500_000).fold(seed, |x, i| (x ^ x >> 29 ^ i).wrapping_mul(0xbf58_476d_1ce4_e5b9))
}

fn main() {
    let words = Vec::from_iter(std::env::args());
    let (cured, flaw, threads) = (words[1] == "cured", &*words[2], words[3].parse::<u64>().unwrap());
    let total = Mutex::new(0u64);
    (0..PIECES).filter(|_| flaw == "serial" && !cured).for_each(|piece| _ = black_box(survey(piece)));
    let work = |piece: u64| match flaw {
        "serial" => grind(piece, 600_000) ^ if cured { survey(piece) } else { 0 },
        "imbalance" => grind(piece, piece * piece * 100),
        _ if cured => grind(piece, 2_000_000),
        _ => total.lock().map(|held| grind(piece ^ *held, 2_000_000)).unwrap(),
    };
    std::thread::scope(|scope| {
        for thread in 0..threads {
            let is_own = move |piece: &u64| thread == if cured { piece % threads } else { piece * threads / PIECES };
            scope.spawn(move || (0..PIECES).filter(is_own).for_each(|piece| _ = black_box(work(piece))));
        }
    });
}
