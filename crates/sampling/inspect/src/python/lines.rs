//! The three forms of CPython's tables from bytecode to lines.

/// From each offset in bytes, up to the next, the bytecode is of that line. Some is of none.
pub(super) type Lines = Vec<(u32, Option<u32>)>;

pub(super) fn decode(minor: u8, first_line: i32, table: &[u8]) -> Lines {
    let (mut lines, mut offset, mut line) = (Lines::new(), 0u32, first_line);
    let mut hold = |length: u32, line: Option<i32>| {
        let line = line.and_then(|line| u32::try_from(line).ok()).filter(|&line| line > 0);
        lines.extend((length > 0 && lines.last().is_none_or(|last| last.1 != line)).then_some((offset, line)));
        offset = offset.saturating_add(length);
    };
    let pairs = table.as_chunks().0.iter().map(|&[length, step]| (u32::from(length), i32::from(step as i8)));
    match minor {
        // A pair says how long the line before lasted, and how far the next is from it.
        ..=9 => {
            for (length, step) in pairs {
                hold(length, Some(line));
                line = line.wrapping_add(step);
            }
            hold(1, Some(line));
        }
        // A pair says how long its own line lasts.
        10 => {
            for (length, step) in pairs {
                let has_line = step != i32::from(i8::MIN);
                line = line.wrapping_add(if has_line { step } else { 0 });
                hold(length, has_line.then_some(line));
            }
        }
        // Only the first byte of an entry has its top bit set. It holds the entry's form and its length.
        _ => {
            for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
                let (form, length) = (entry[0] >> 3 & 15, 2 * (u32::from(entry[0] & 7) + 1));
                line = line.wrapping_add(match form {
                    10..=12 => i32::from(form - 10),
                    13 | 14 => signed(&entry[1..]),
                    _ => 0,
                });
                hold(length, (form != 15).then_some(line));
            }
        }
    }
    lines
}

/// Six bits a byte, the lowest first, with the sign in the lowest bit.
fn signed(bytes: &[u8]) -> i32 {
    let used = bytes.iter().take(5).position(|byte| byte & 64 == 0).map_or(0, |last| last + 1);
    let number = bytes[..used].iter().rev().fold(0, |number, byte| number << 6 | i32::from(byte & 63));
    if number & 1 == 1 { -(number >> 1) } else { number >> 1 }
}

pub(super) fn line_at(lines: &Lines, offset: u32) -> Option<u32> {
    lines[..lines.partition_point(|(start, _)| *start <= offset)].last()?.1
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn each_form_steps_forward_and_back() {
        let at = |minor, table: &[u8]| [0, 2, 4, 6].map(|offset| line_at(&decode(minor, 50, table), offset));
        assert_eq!(at(9, &[0, 1, 4, 40, 2, 0xfe]), [51, 51, 91, 89].map(Some));
        assert_eq!(at(10, &[2, 1, 2, 0x80, 0, 38, 2, 2, 2, 0xfe]), [Some(51), None, Some(91), Some(89)]);
        assert_eq!(at(11, &[0xd8, 1, 2, 0xf8, 0xe8, 0x50, 1, 0xf0, 5, 0, 1, 1]), [Some(51), None, Some(91), Some(89)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_table_gives_offsets_in_order(minor in 9..15u8, first_line: i32, table: Vec<u8>) {
            let lines = decode(minor, first_line, &table);
            prop_assert!(lines.is_sorted_by(|a, b| a.0 < b.0) && lines.len() <= table.len() + 1);
        }
    }
}
