//! Reads counters around a closure, and names regions for `stallscope stat` and `stallscope diagnose`.

use stallscope_counters::{Counters, Error, region};

fn main() -> Result<(), Error> {
    let counters = Counters::open("task-clock,page-faults,instructions,ipc")?;
    let (median, counts) = counters.measure(|| {
        let filling = region("fill");
        let mut numbers =
            Vec::from_iter((0..4_000_000u64).map(|it| it.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23)));
        drop(filling);
        let _sorting = region("sort");
        numbers.sort_unstable();
        numbers[numbers.len() / 2]
    });
    println!("the median is {median}\n{counts}");
    Ok(())
}
