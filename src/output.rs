//! Where a report goes: a file that is written once the run is over, or a standard stream.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{AccessFlags, access};
use stallscope_views::printable;
use tempfile::NamedTempFile;

use crate::arguments::Format;

#[derive(clap::Args)]
pub struct TextOrJson {
    /// Write the answer to FILE, in the format that its extension names
    #[arg(short, long, global = true, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The answer's format: text or json [default: by the extension of -o, else text]
    #[arg(long, global = true, ignore_case = true, hide_possible_values = true)]
    format: Option<Format>,
}

impl TextOrJson {
    /// `render` is told whether JSON is wanted.
    pub fn write(&self, render: impl FnOnce(bool) -> Result<String>) -> Result<()> {
        let format = format_of(self.format, self.output.as_deref(), &[Format::Text, Format::Json])?;
        let file = self.output.as_deref().map(|path| Destination::check(path, 0o666)).transpose()?;
        let text = render(format == Format::Json)?;
        deliver(file.as_ref(), &text)
    }
}

/// Where the report of a long job goes, checked before that starts.
pub struct Report {
    pub format: Format,
    pub file: Option<Destination>,
}

impl Report {
    pub fn check(path: Option<&Path>, chosen: Option<Format>, offered: &[Format]) -> Result<Self> {
        let file = path.filter(|path| *path != "-").map(|path| Destination::check(path, 0o666)).transpose()?;
        Ok(Self { format: format_of(chosen, path, offered)?, file })
    }

    /// With a file, the verdict is still printed; if the file fails, all of the text is.
    pub fn finish(&self, rendered: &str, verdict: &str, text: &str) -> Result<()> {
        let written = deliver(self.file.as_ref(), rendered);
        let printed = self.file.as_ref().map_or(Ok(()), |_| print(if written.is_ok() { verdict } else { text }, false));
        written.and(printed)
    }
}

pub struct Destination {
    pub path: PathBuf,
    /// Permissions for a new file, before the umask.
    mode: u32,
}

impl Destination {
    /// Fails now, not after an hour's run, if the file cannot be written. Changes nothing.
    pub fn check(path: &Path, mode: u32) -> Result<Self> {
        let destination = Self { path: path.to_owned(), mode };
        if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            bail!("cannot write {}: it is a directory; give a file's name", path.display());
        }
        let outcome = match fs::metadata(path) {
            Ok(_) => access(path, AccessFlags::W_OK).map_err(io::Error::from),
            Err(error) if error.kind() == io::ErrorKind::NotFound => destination.draft().map(drop),
            Err(error) => Err(error),
        };
        if let Err(error) = outcome {
            let why = if error.kind() == io::ErrorKind::NotFound {
                "its folder does not exist".into()
            } else {
                error.kind().to_string()
            };
            bail!("cannot write {}: {why}; choose another place", path.display());
        }
        Ok(destination)
    }

    pub fn is_same_file_as(&self, other: &Path) -> bool {
        let identity =
            |path: &Path| fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()));
        match identity(&self.path) {
            Some(ours) => identity(other) == Some(ours),
            None => !self.path.exists() && std::path::absolute(&self.path).ok() == std::path::absolute(other).ok(),
        }
    }

    pub fn is_replaced_whole(&self) -> bool {
        fs::symlink_metadata(&self.path).ok().is_none_or(|file| file.is_file())
    }

    /// A plain file is replaced whole or not at all. Links, devices and pipes are written through.
    pub fn write(&self, content: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<()> {
        let fill = |file: &File| {
            let mut out = BufWriter::new(file);
            content(&mut out).and_then(|()| out.flush())
        };
        let existing = fs::symlink_metadata(&self.path).ok();
        let outcome = match self.draft() {
            Ok(draft) if existing.as_ref().is_none_or(|file| file.is_file()) => existing
                .map_or(Ok(()), |file| draft.as_file().set_permissions(file.permissions()))
                .and_then(|()| fill(draft.as_file()))
                .and_then(|()| Ok(draft.persist(&self.path).map(drop)?)),
            _ => File::create(&self.path).and_then(|file| fill(&file)),
        };
        outcome.with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
        tempfile::Builder::new()
            .prefix(".stallscope-")
            .permissions(fs::Permissions::from_mode(self.mode))
            .tempfile_in(folder)
    }
}

pub fn format_of(chosen: Option<Format>, output: Option<&Path>, offered: &[Format]) -> Result<Format> {
    let name = output.map(|path| path.to_string_lossy().to_lowercase()).unwrap_or_default();
    let format = match (chosen, name.rsplit_once('.').map(|(_, extension)| extension)) {
        (Some(format), _) => format,
        (None, Some("json")) => Format::Json,
        (None, Some("csv")) => Format::Csv,
        (None, Some("html" | "htm")) => Format::Html,
        (None, Some("folded" | "collapsed")) if offered.contains(&Format::Folded) => Format::Folded,
        (None, Some("pprof" | "pb" | "gz")) if offered.contains(&Format::Pprof) => Format::Pprof,
        (None, _) => Format::Text,
    };
    let title = |format: &Format| match format {
        Format::Text => "text",
        Format::Json => "JSON",
        Format::Csv => "CSV",
        Format::Html => "HTML",
        Format::Folded => "folded stacks",
        Format::Pprof => "pprof",
    };
    let others = Vec::from_iter(offered.iter().map(title)).join(" or ");
    ensure!(offered.contains(&format), "this command writes no {}; choose {others}", title(&format));
    Ok(format)
}

/// To the file if there is one, and else to standard output, whose reader may leave early.
pub fn stream(file: Option<&Destination>, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let Some(file) = file else {
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        return unless_closed(content(&mut out).and_then(|()| out.flush()));
    };
    file.write(|out| content(out))
}

/// Styles reach only a terminal.
pub fn deliver(file: Option<&Destination>, text: &str) -> Result<()> {
    match file {
        Some(file) => file.write(|out| write!(out, "{}", anstream::adapter::strip_str(text))),
        None => print(text, false),
    }
}

pub fn print(text: &str, to_stderr: bool) -> Result<()> {
    unless_closed(if to_stderr { write!(anstream::stderr(), "{text}") } else { write!(anstream::stdout(), "{text}") })
}

/// What cannot be said is no reason to stop.
pub fn tell(sentences: &[String]) {
    let _ = print(&String::from_iter(sentences.iter().map(|text| format!("stallscope: {}\n", printable(text)))), true);
}

fn unless_closed(printed: io::Result<()>) -> Result<()> {
    match printed {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot print the report"),
    }
}
