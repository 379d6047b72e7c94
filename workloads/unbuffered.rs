//! Writes each number with a system call of its own. Cured: through a buffer.
use std::io::{BufWriter, Write};

fn main() -> std::io::Result<()> {
    let file = std::fs::File::create("/dev/null")?;
    let capacity = if std::env::args().any(|word| word == "cured") { 1 << 16 } else { 0 };
    let mut out = BufWriter::with_capacity(capacity, file);
    (0..3_000_000u32).try_for_each(|number| out.write_all(&number.to_le_bytes()))
}
