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
    /// These two are for sampling, and change no count.
    pub precision: u8,
    pub reads_group: bool,
}

impl Levels {
    pub const USER: Self = Self { user: true, kernel: false, hypervisor: false };
    pub const KERNEL: Self = Self { user: false, kernel: true, hypervisor: false };
}

impl Modifiers {
    /// The highest that the CPU has.
    pub const HIGHEST_PRECISION: u8 = 4;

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
                'p' => self.precision = self.precision.saturating_add(1).min(Self::HIGHEST_PRECISION - 1),
                'P' => self.precision = Self::HIGHEST_PRECISION,
                'S' => self.reads_group = true,
                // Every group is weak.
                'W' => {}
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

    pub(crate) fn letters(self) -> String {
        let Levels { user, kernel, hypervisor } = self.levels.unwrap_or_default();
        let flags = [user, kernel, hypervisor, self.skips_idle, self.guest, self.host, self.pinned, self.exclusive];
        let letters = "ukhIGHDe".chars().zip(flags).filter(|(_, is_set)| *is_set).map(|(letter, _)| letter);
        String::from_iter(letters) + ["", "p", "pp", "ppp", "P"][usize::from(self.precision)]
    }

    /// Whether two events count the same part of the work.
    pub(crate) fn filters_like(self, other: Self) -> bool {
        let Self { pinned, exclusive, precision, reads_group, .. } = other;
        Self { pinned, exclusive, precision, reads_group, ..self } == other
    }
}
