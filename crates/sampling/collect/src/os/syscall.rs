//! The system call in which a thread is blocked.

use std::fs::File;
use std::io::Read;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RawCall {
    /// None if it is blocked outside any call, as in a page fault.
    pub number: Option<i64>,
    pub arguments: [u64; 6],
    pub stack_pointer: u64,
    pub ip: u64,
}

pub(crate) enum Look {
    Blocked(RawCall),
    Running,
    /// This file needs the right to trace the thread.
    Refused,
}

pub(crate) fn look(task_folder: &str) -> Look {
    let mut buffer = [0; 256];
    match File::open(format!("{task_folder}/syscall")).and_then(|mut file| file.read(&mut buffer)) {
        Ok(length) => str::from_utf8(&buffer[..length]).ok().and_then(parse).map_or(Look::Running, Look::Blocked),
        Err(_) => Look::Refused,
    }
}

fn parse(line: &str) -> Option<RawCall> {
    let mut fields = line.split_whitespace();
    let number: i64 = fields.next()?.parse().ok()?;
    let values: Vec<u64> =
        fields.map(|field| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok()).collect::<Option<_>>()?;
    let (arguments, &[stack_pointer, ip]) = values.split_last_chunk()?;
    let arguments = if number < 0 { [0; 6] } else { arguments.try_into().ok()? };
    Some(RawCall { number: (number >= 0).then_some(number), arguments, stack_pointer, ip })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_thread_outside_a_call_has_no_number() {
        assert_eq!(parse("-1 0x10 0x20\n").map(|call| (call.number, call.ip)), Some((None, 0x20)));
        assert_eq!(parse("running\n"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_a_whole_line_reads_back(number in 0..500i64, values: [u64; 8], kept in 0..=8usize) {
            let line = values[..kept].iter().fold(number.to_string(), |line, value| format!("{line} {value:#x}"));
            let [arguments @ .., stack_pointer, ip] = values;
            prop_assert_eq!(parse(&line), (kept == 8).then_some(RawCall { number: Some(number), arguments, stack_pointer, ip }));
        }
    }
}
