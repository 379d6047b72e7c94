//! The letters after an event.

use crate::error::Fault;
use crate::syntax::Word;

const LETTERS: &str = "ukhIGHpPSDWe";

/// The privilege levels that are counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Levels {
    pub user: bool,
    pub kernel: bool,
    pub hypervisor: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modifiers {
    /// None counts all.
    pub levels: Option<Levels>,
    pub skips_idle: bool,
    pub guest: bool,
    pub host: bool,
    pub pinned: bool,
    pub exclusive: bool,
}

impl Levels {
    pub const USER: Self = Self { user: true, kernel: false, hypervisor: false };
    pub const KERNEL: Self = Self { user: false, kernel: true, hypervisor: false };
}

impl Modifiers {
    pub(crate) fn could_be(text: &str) -> bool {
        text.chars().all(|letter| LETTERS.contains(letter))
    }

    pub(crate) fn add(&mut self, letters: &Word) -> Result<(), Fault> {
        for (offset, letter) in letters.text.char_indices() {
            match letter {
                'u' => self.levels.get_or_insert_default().user = true,
                'k' => self.levels.get_or_insert_default().kernel = true,
                'h' => self.levels.get_or_insert_default().hypervisor = true,
                'I' => self.skips_idle = true,
                'G' => self.guest = true,
                'H' => self.host = true,
                'D' => self.pinned = true,
                'e' => self.exclusive = true,
                // Precision and sample reads change no count, and every group is weak.
                'p' | 'P' | 'S' | 'W' => {}
                _ => {
                    let start = letters.span.start + offset;
                    let known = Vec::from_iter(LETTERS.chars().map(String::from)).join(" ");
                    let message = format!("`{letter}` is not a modifier; they are {known}");
                    return Fault::at(&(start..start + letter.len_utf8()), message);
                }
            }
        }
        if letters.text.matches('p').count() > 3 {
            Fault::at(&letters.span, "precision goes up to `ppp`")
        } else {
            Ok(())
        }
    }

    /// Whether two events count the same part of the work.
    pub(crate) fn filters_like(self, other: Self) -> bool {
        Self { pinned: other.pinned, exclusive: other.exclusive, ..self } == other
    }
}
