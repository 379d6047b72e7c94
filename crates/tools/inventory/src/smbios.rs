//! Walks an SMBIOS table, and says where a broken one ends.

/// The largest real ones have under 1 MB.
pub const LARGEST_TABLE: u64 = 16 << 20;
const END_OF_TABLE: u8 = 127;

#[derive(Debug, PartialEq)]
pub enum NotSmbios {
    /// The anchor, without the table that it points to.
    EntryPointAlone,
    NoStructures,
}

#[derive(Clone, Copy)]
pub(crate) struct Structure<'a> {
    fields: &'a [u8],
    strings: &'a [u8],
}

pub(crate) struct Table<'a> {
    pub structures: Vec<Structure<'a>>,
    /// The offset from which it cannot be read.
    pub breaks_at: Option<usize>,
}

impl<'a> Table<'a> {
    /// A bare table as the kernel has it, or one behind its entry point as `dmidecode --dump-bin` writes it.
    pub fn parse(file: &'a [u8]) -> Result<Self, NotSmbios> {
        let anchor = Structure { fields: file, strings: &[] };
        let start = match file {
            [b'_', b'S', b'M', b'3', b'_', ..] => anchor.number(0x10, 8),
            [b'_', b'S', b'M', b'_', ..] => anchor.number(0x18, 4),
            [b'_', b'D', b'M', b'I', b'_', ..] => anchor.number(0x08, 4),
            _ => Some(0),
        };
        // An entry point that was copied as it is holds a physical address, and the table follows it.
        let after_anchor =
            || [0x1f, 0x18].into_iter().find(|&length| file[5..].iter().take(2).any(|&it| it as usize == length));
        let mut rest = match start
            .and_then(|start| file.get(start as usize..))
            .or_else(|| file.get(start.and_then(|_| after_anchor())?..))
        {
            Some([]) | None if !file.is_empty() => return Err(NotSmbios::EntryPointAlone),
            rest => rest.unwrap_or_default(),
        };
        let (mut structures, mut breaks_at) = (Vec::<Structure>::new(), None);
        while !rest.is_empty() && structures.last().is_none_or(|last| last.kind() != END_OF_TABLE) {
            let Some((structure, later)) = Structure::first_of(rest) else {
                breaks_at = Some(file.len() - rest.len());
                break;
            };
            structures.push(structure);
            rest = later;
        }
        // Any bytes can be cut into structures, but only a table has these among them.
        let is_table =
            structures.iter().any(|it| matches!(it.kind(), 0..=4 | 17) && it.text(4).or(it.text(0x10)).is_some());
        if is_table { Ok(Self { structures, breaks_at }) } else { Err(NotSmbios::NoStructures) }
    }

    pub fn of_kind(&self, kind: u8) -> impl Iterator<Item = Structure<'a>> {
        self.structures.iter().copied().filter(move |structure| structure.kind() == kind)
    }
}

impl<'a> Structure<'a> {
    fn first_of(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (fields, rest) = bytes.split_at_checked(usize::from(*bytes.get(1).filter(|&&length| length >= 4)?))?;
        let end = rest.windows(2).position(|pair| pair == [0, 0])?;
        Some((Self { fields, strings: &rest[..end] }, &rest[end + 2..]))
    }

    pub fn kind(&self) -> u8 {
        self.fields[0]
    }

    /// None where the structure is of a version without that field.
    pub fn number(&self, offset: usize, bytes: usize) -> Option<u64> {
        Some(self.fields.get(offset..offset + bytes)?.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    pub fn text(&self, offset: usize) -> Option<String> {
        let text = self.strings.split(|&byte| byte == 0).nth(usize::from(*self.fields.get(offset)?).checked_sub(1)?)?;
        Some(String::from_utf8_lossy(text).trim().to_owned()).filter(|text| !text.is_empty())
    }
}

impl std::fmt::Display for NotSmbios {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let what = match self {
            Self::EntryPointAlone => "it is an SMBIOS entry point without its table",
            Self::NoStructures => "it holds no SMBIOS table",
        };
        write!(out, "{what}; make one with `dmidecode --dump-bin FILE`, or copy /sys/firmware/dmi/tables/DMI")
    }
}

impl std::error::Error for NotSmbios {}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const BOARD: &[u8] = b"\x02\x06\x00\x00\x01\x02Maker\0Board \0\0";

    #[test]
    fn every_wrapping_gives_the_same_table() {
        let anchor = |address: u64| [b"_SM3_\0\x18".as_slice(), &[0; 9], &address.to_le_bytes()].concat();
        for front in [Vec::new(), [anchor(32), vec![0; 8]].concat(), anchor(0xf0000)] {
            let file = [&front, BOARD].concat();
            assert_eq!(Table::parse(&file).unwrap().structures[0].text(5).unwrap(), "Board");
        }
        assert_eq!(Table::parse(&anchor(0xf0000)).err(), Some(NotSmbios::EntryPointAlone));
        assert_eq!(Table::parse(b"# dmidecode 3.4\nHandle 0x0000").err(), Some(NotSmbios::NoStructures));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_cut_keeps_the_whole_structures_before_it(length in BOARD.len()..=8 * BOARD.len()) {
            let file = BOARD.repeat(8);
            let (table, whole) = (Table::parse(&file[..length]).unwrap(), length / BOARD.len());
            prop_assert_eq!(table.structures.len(), whole);
            prop_assert_eq!(table.breaks_at, Some(whole * BOARD.len()).filter(|&end| end < length));
        }
    }
}
