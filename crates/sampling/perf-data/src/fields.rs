//! Little-endian fields, read from the front of a slice. Each is None if the slice ends first.

#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(length).ok()?)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn words(&mut self, count: u64) -> Option<&'a [[u8; 8]]> {
        Some(self.bytes(count.checked_mul(8)?)?.as_chunks().0)
    }

    /// What is left, up to its first zero.
    pub fn text(self) -> String {
        crate::text_of_path(self.0.split(|&byte| byte == 0).next().unwrap_or_default())
    }

    /// Text that follows its padded length.
    pub fn string(&mut self) -> Option<String> {
        let length = self.u32()?;
        Some(Fields(self.bytes(length.into())?).text())
    }
}

pub fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
