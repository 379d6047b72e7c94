//! A screen as plain data.

#[derive(Default)]
pub struct Screen {
    pub title: String,
    /// It stays above the lines.
    pub heading: String,
    pub lines: Vec<Line>,
    /// The index of the line that the cursor starts on.
    pub start: usize,
    /// The keys for a function mean this one, unless the cursor's line names another.
    pub function: Option<usize>,
    pub keys: &'static str,
}

#[derive(Default)]
pub struct Line {
    pub text: String,
    pub tone: Tone,
    /// A sentence wraps, and the row of a table scrolls sideways.
    pub wraps: bool,
    pub link: Option<Link>,
}

#[derive(Clone, Copy, Default)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Quiet,
}

/// A function is an index into `Hotspots::functions`. It may come with the address to start at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Verdict,
    Functions,
    Relatives(usize),
    Source(usize, Option<u64>),
    Assembly(usize, Option<u64>),
    Process(u32),
}

impl Link {
    pub fn function(self) -> Option<usize> {
        match self {
            Self::Relatives(function) | Self::Source(function, _) | Self::Assembly(function, _) => Some(function),
            Self::Verdict | Self::Functions | Self::Process(_) => None,
        }
    }

    pub fn address(self) -> Option<u64> {
        if let Self::Source(_, address) | Self::Assembly(_, address) = self { address } else { None }
    }
}

impl Line {
    pub(super) fn row(text: String, link: Option<Link>) -> Self {
        Self { text, link, ..Self::default() }
    }

    pub(super) fn sentence(text: impl ToString, tone: Tone) -> Self {
        Self { text: crate::printable(&text.to_string()), tone, wraps: true, link: None }
    }
}
