//! How to make a runtime write the names of the program's functions.

#[derive(Debug, PartialEq)]
pub struct Naming {
    pub language: &'static str,
    /// These go right after the runtime's own executable.
    pub flags: &'static [&'static str],
    /// Where another program starts the runtime, this variable takes the flags. Without flags it has its value too.
    pub variable: &'static str,
    /// These words follow the command.
    pub proviso: &'static str,
}

impl Naming {
    /// Returns the command with what it lacks. `starts_runtime` says that its first word is the runtime itself.
    pub fn added_to(&self, command: &[String], starts_runtime: bool) -> Option<Vec<String>> {
        let (program, arguments) = command.split_first()?;
        let setting = match (self.variable, self.flags) {
            (variable, []) => variable.to_owned(),
            (_, flags) if starts_runtime => {
                let flags = flags.iter().map(|flag| flag.to_string());
                return Some([program.clone()].into_iter().chain(flags).chain(arguments.iter().cloned()).collect());
            }
            ("", _) => return None,
            (variable, flags) => format!("{variable}={}", flags.join(" ")),
        };
        Some([&["env".into(), setting], command].concat())
    }

    /// Returns what to add, for when the command is unknown.
    pub fn setting(&self) -> String {
        if self.flags.is_empty() { self.variable.into() } else { self.flags.join(" ") }
    }
}
