//! Paths as text. A file's name need not be UTF-8, and must still lead back to the file.

use std::fmt::Write;

/// Each byte that is no part of a character becomes `\xNN`.
pub fn text_of_path(bytes: &[u8]) -> String {
    bytes.utf8_chunks().fold(String::new(), |mut text, chunk| {
        text += chunk.valid();
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
        text
    })
}

/// Only bytes above ASCII are ever escaped, so a name such as systemd's `a\x2db` stays as it is.
pub fn bytes_of_path(text: &str) -> Vec<u8> {
    let mut pieces = text.split("\\x");
    let first = pieces.next().unwrap_or_default().as_bytes().to_vec();
    pieces.fold(first, |bytes, piece| {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()).filter(|byte| !byte.is_ascii()) {
            Some(byte) => [&bytes[..], &[byte], &piece.as_bytes()[2..]].concat(),
            None => [&bytes[..], b"\\x", piece.as_bytes()].concat(),
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_name_reads_back(front: Vec<u8>, middle in r"|é|\\x2d|\\x|\\", back: Vec<u8>) {
            let name = [&front[..], b"/", middle.as_bytes(), b"/", &back].concat();
            prop_assert_eq!(bytes_of_path(&text_of_path(&name)), name);
        }
    }
}
