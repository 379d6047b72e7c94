//! Each mode reads one vector at scattered places.

use std::hint::black_box;

const COUNT: usize = 1 << 22;
const STEPS: usize = 30_000_000;

#[derive(Clone)]
struct Account {
    balance: u64,
    limit: u64,
}

struct Bank {
    rates: Vec<u64>,
    accounts: Vec<Account>,
}

fn scattered(i: usize) -> usize {
    (i.wrapping_mul(i).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20) % COUNT
}

impl Bank {
    #[inline(never)]
    fn room(&self) -> u64 {
        (0..STEPS).map(|i| self.accounts[scattered(i)].limit + self.rates[i % 64]).sum()
    }
}

#[inline(never)]
fn total(weights: &[u64], values: &[u64]) -> u64 {
    let mut sum = 0;
    for i in 0..STEPS {
        sum += values[scattered(i)] * weights[i % 64];
    }
    sum
}

fn main() {
    let rates = black_box(vec![1; COUNT]);
    if std::env::args().any(|word| word == "member") {
        let bank = black_box(Bank { rates, accounts: vec![Account { balance: 1, limit: 2 }; COUNT] });
        println!("{} {}", bank.room(), bank.accounts[0].balance);
    } else {
        let amounts = black_box(vec![2; COUNT]);
        println!("{}", total(&rates, &amounts));
    }
}
