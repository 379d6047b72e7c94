//! Where the counts go. If that fails, they go to standard error, so that none is lost.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, Error, Result};
use stallscope_process::{Patient, inherited_for_writing, local_time};

use super::Stat;
use crate::destination::{Place, SHARED, overwrite, refuse_slip};
use crate::streams::tell;

#[derive(Default)]
pub struct Log {
    /// With its name for messages.
    file: Option<(File, String)>,
    /// Written with the first counts, so that a run that cannot start leaves an old file whole.
    opening: Option<Opening>,
    pub failure: Option<Error>,
    /// Whether its reader has gone.
    pub is_closed: bool,
}

struct Opening {
    overwrites: bool,
    header: String,
}

impl Log {
    pub fn open(flags: &Stat) -> Result<Self> {
        if let Some(path) = flags.output.as_deref().filter(|&path| path != Path::new("-")) {
            refuse_slip(path, SHARED)?;
            let name = path.display().to_string();
            // As perf does, it writes in place, for a caller that already has the file open.
            let open = || File::options().create(true).write(true).append(flags.append).open(path);
            let opened = Place::of(path).and_then(|place| match place {
                Place::Open(file) => Ok((file, false)),
                Place::Stream => Ok((open()?, false)),
                Place::File(_) => Ok((open()?, !flags.append)),
            });
            let (file, overwrites) = opened.with_context(|| format!("cannot write {name}"))?;
            let header =
                if flags.format.is_some() { String::new() } else { format!("# started on {}\n\n", local_time()) };
            let is_text = flags.field_separator.is_none() && !flags.json_output && flags.format.is_none();
            if is_text && path.extension().is_some_and(|it| it == "csv" || it == "json") {
                tell(&[format!("{name} will hold plain text, as with perf. Add -x, for CSV, or -j for JSON.")]);
            }
            let opening = Some(Opening { overwrites, header });
            return Ok(Self { file: Some((file, name)), opening, ..Self::default() });
        }
        // As in perf, 0 means the default.
        let number = flags.log_fd.filter(|number| ![0, 2].contains(number));
        let file =
            number.map(|number| inherited_for_writing(number).map(|file| (file, format!("descriptor {number}"))));
        Ok(Self { file: file.transpose().context("cannot use --log-fd")?, ..Self::default() })
    }

    pub fn is_standard_error(&self) -> bool {
        self.file.is_none()
    }

    pub fn is_terminal(&self) -> bool {
        self.file.as_ref().map_or_else(|| io::stderr().is_terminal(), |(file, _)| file.is_terminal())
    }

    pub fn write(&mut self, text: &str) {
        let written = match (&self.file, self.opening.take()) {
            (Some((file, _)), Some(Opening { overwrites: true, header })) => {
                overwrite(file, (header + text).as_bytes())
            }
            (Some((file, _)), opening) => {
                Patient::new(file).write_all((opening.map(|it| it.header).unwrap_or_default() + text).as_bytes())
            }
            (None, _) => Patient::new(io::stderr()).write_all(text.as_bytes()),
        };
        let Err(error) = written else { return };
        if error.kind() == io::ErrorKind::BrokenPipe {
            self.is_closed = true;
        } else if let Some((_, name)) = self.file.take() {
            self.failure = Some(
                Error::new(error).context(format!("the counts went to standard error, since {name} cannot be written")),
            );
            self.write(text);
        } else {
            self.is_closed = true;
            self.failure.get_or_insert(Error::new(error).context("cannot print the counts"));
        }
    }
}
