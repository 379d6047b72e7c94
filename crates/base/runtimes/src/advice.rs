//! What a runtime's users should try, and when.

#[derive(Debug, PartialEq)]
pub struct Advice {
    /// It is the cause's name in the JSON output, and may go on with a colon and the detail's.
    pub cause: &'static str,
    pub when: When,
    /// These words follow "Try:".
    pub text: &'static str,
}

#[derive(Debug, PartialEq)]
pub enum When {
    /// The finding's time is in this runtime, or in code that it runs.
    Blamed,
    /// As `Blamed`, and a module whose name begins so was sampled too.
    Beside(&'static str),
    /// As `Blamed`, and the heap has grown to its limit.
    HeapIsFull,
    /// Most samples of scripts are in files whose paths have one of these parts.
    MostlyIn(&'static [&'static str]),
    /// As `Blamed`, and most samples are under one of these functions.
    MostlyUnder(&'static [&'static str]),
    /// Several processes run it on threads besides their first, and together they want more CPUs than there are.
    HasThreadsInSeveralProcesses,
}

impl Advice {
    pub const ANY_CAUSE: &str = "*";

    pub(crate) const fn on(cause: &'static str, text: &'static str) -> Self {
        Self { cause, when: When::Blamed, text }
    }

    pub(crate) const fn on_patterns(matchers: &'static [&'static str]) -> Self {
        let text = "it is matching a regular expression. Compile that once, take out nested repeats such as (a+)+, or test for plain text first.";
        Self { cause: "compute", when: When::MostlyUnder(matchers), text }
    }
}
