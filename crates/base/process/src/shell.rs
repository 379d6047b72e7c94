//! Names in the commands that we suggest.

use std::path::Path;

/// The path as one word that a shell takes literally, and that no command takes for a flag.
pub fn shell_word(path: &Path) -> String {
    let bytes = [
        if path.as_os_str().as_encoded_bytes().starts_with(b"-") { &b"./"[..] } else { b"" },
        path.as_os_str().as_encoded_bytes(),
    ]
    .concat();
    match str::from_utf8(&bytes) {
        Ok(text) if text.chars().all(|one| one.is_alphanumeric() || "./_-+:,@".contains(one)) => text.into(),
        // A backtick would also seem to end the suggestion.
        Ok(text) if !text.contains(|one: char| one.is_control() || one == '`') => {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
        _ => format!("$'{}'", bytes.escape_ascii().to_string().replace('`', r"\x60")),
    }
}
