//! HotSpot's packed numbers, and its tables from bytecode to lines.

/// Since JDK 20 no byte of a number is 0.
pub(super) struct Stream<'a> {
    pub bytes: &'a [u8],
    pub skips_zero: bool,
}

impl Stream<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    /// A byte from 192 up is followed by another, which weighs 64 times as much.
    pub fn unsigned(&mut self) -> Option<u32> {
        let mut number = 0u32;
        for place in 0..5 {
            let byte = self.byte()?;
            number = number.wrapping_add(u32::from(byte.checked_sub(self.skips_zero.into())?) << (6 * place));
            if byte < 192 {
                break;
            }
        }
        Some(number)
    }

    fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|number| (number >> 1) as i32 ^ -((number & 1) as i32))
    }

    /// Returns the index of each line's first bytecode with that line, in order of the indices.
    pub fn lines(mut self) -> Vec<(i32, i32)> {
        let mut last = (0i32, 0i32);
        let mut all = Vec::from_iter(std::iter::from_fn(|| {
            let (further, lower) = match self.byte()? {
                0 => return None,
                0xff => (self.signed()?, self.signed()?),
                packed => ((packed >> 3).into(), (packed & 7).into()),
            };
            last = (last.0.wrapping_add(further), last.1.wrapping_add(lower));
            Some(last)
        }));
        all.sort_unstable();
        all
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn packed(mut number: u32, skips_zero: bool) -> Vec<u8> {
        let (mut bytes, low) = (Vec::new(), 192 - u32::from(skips_zero));
        while number >= low && bytes.len() < 4 {
            bytes.push((192 + (number - low) % 64) as u8);
            number = (number - low) / 64;
        }
        [bytes, vec![number as u8 + u8::from(skips_zero)]].concat()
    }

    #[test]
    fn lines_may_step_back() {
        let bytes = [0xff, 0, 40, 0x19, 0xff, 10, 3, 0, 0x19];
        assert_eq!(Stream { bytes: &bytes, skips_zero: false }.lines(), [(0, 20), (3, 21), (8, 19)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn numbers_read_back(number: u32, shift in 0..32u32, skips_zero: bool, rest: Vec<u8>) {
            let bytes = [packed(number >> shift, skips_zero), rest.clone()].concat();
            let mut stream = Stream { bytes: &bytes, skips_zero };
            prop_assert_eq!((stream.unsigned(), stream.bytes), (Some(number >> shift), &rest[..]));
            prop_assert!(stream.lines().len() <= rest.len());
        }
    }
}
