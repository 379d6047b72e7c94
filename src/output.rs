//! `-o` and `--format`, and the standard streams.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use stallscope_views::printable;
use stallscope_views::profile::Style;

use crate::destination::{Destination, SHARED};
use crate::misuse::Misuse;
use crate::streams::{print, unless_closed};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Csv,
    Html,
    Folded,
    Pprof,
    Svg,
    Perfetto,
}

impl Format {
    fn of_extension(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_string_lossy().to_lowercase().as_str() {
            "json" => Self::Json,
            "csv" => Self::Csv,
            "html" | "htm" => Self::Html,
            "folded" | "collapsed" => Self::Folded,
            "pprof" | "pb" => Self::Pprof,
            "svg" => Self::Svg,
            "trace" | "perfetto" => Self::Perfetto,
            "gz" => Self::of_extension(path.file_stem()?.as_ref()).filter(|&inner| inner == Self::Pprof)?,
            _ => return None,
        })
    }

    pub fn style(self) -> Style {
        match self {
            Self::Json => Style::Json,
            Self::Csv => Style::Csv,
            _ => Style::Text,
        }
    }
}

fn names(formats: &[Format]) -> String {
    Vec::from_iter(formats.iter().filter_map(|it| Some(it.to_possible_value()?.get_name().to_owned()))).join(", ")
}

// It offers the formats whose bits are set in `FORMATS`, from the lowest. A doc comment here would become each command's description.
#[derive(Args)]
pub struct Output<const FORMATS: usize> {
    /// Write the answer to FILE, in the format that its extension names; - is standard output
    #[arg(short, long, global = true, value_name = "FILE", value_parser = crate::rank_files::parser(), help_heading = "Output")]
    output: Option<PathBuf>,
    #[arg(long, global = true, ignore_case = true, hide_possible_values = true, help_heading = "Output")]
    #[arg(help = format!("One of {} [default: by the extension of -o, else text]", names(&Self::offered())))]
    format: Option<Format>,
}

pub type TextOrJson = Output<0b11>;
pub type UpToCsv = Output<0b111>;
pub type UpToHtml = Output<0b1111>;
pub type UpToCsvOrSvg = Output<0b100_0111>;
pub type AnyFormat = Output<0b1111_1111>;

impl<const FORMATS: usize> Output<FORMATS> {
    fn offered() -> Vec<Format> {
        Format::value_variants().iter().copied().filter(|&format| FORMATS >> format as usize & 1 == 1).collect()
    }

    pub fn open(&self) -> Result<Outlet> {
        self.open_as(&Self::offered())
    }

    pub fn open_as(&self, offered: &[Format]) -> Result<Outlet> {
        // People also call plain text a trace.
        let is_meant = |format: &Format| *format != Format::Perfetto || offered.contains(format);
        let by_extension = self.output.as_deref().and_then(Format::of_extension).filter(is_meant);
        let format = self.format.or(by_extension).unwrap_or(Format::Text);
        let refusal = || format!("this writes no {}; choose one of {} with --format", names(&[format]), names(offered));
        ensure!(offered.contains(&format), Misuse(refusal()));
        let path = self.output.as_deref().filter(|path| *path != "-");
        let is_for_evidence = self.format.is_none() && path.and_then(Path::extension).is_some_and(|it| it == "data");
        let slip = "-o names the report here; `diagnose --save` and `record -o` write recordings";
        ensure!(!is_for_evidence, Misuse(slip.into()));
        let file = path.map(|path| Destination::check(path, SHARED)).transpose()?;
        path.into_iter().for_each(crate::rank_files::warn_if_shared);
        Ok(Outlet { format, file, wants_stdout: self.output.is_some() && path.is_none(), to_stderr: false })
    }
}

impl TextOrJson {
    /// `render` is told whether JSON is wanted.
    pub fn write(&self, render: impl FnOnce(bool) -> Result<String>) -> Result<()> {
        let outlet = self.open()?;
        outlet.deliver(&render(outlet.format == Format::Json)?)
    }
}

/// Where an answer goes, checked before the work starts.
pub struct Outlet {
    pub format: Format,
    pub file: Option<Destination>,
    wants_stdout: bool,
    to_stderr: bool,
}

impl Outlet {
    /// Standard output is the child's, unless the user asked for it.
    pub fn beside_child(self, has_child: bool) -> Self {
        Self { to_stderr: has_child && !self.wants_stdout, ..self }
    }

    pub fn sparing(self, inputs: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self> {
        for input in inputs {
            let is_same = self.file.as_ref().is_some_and(|file| file.is_same_file_as(input.as_ref()));
            ensure!(!is_same, "that would overwrite {}; give -o another name", input.as_ref().display());
        }
        Ok(self)
    }

    /// Styles reach only a terminal.
    pub fn deliver(&self, text: &str) -> Result<()> {
        match &self.file {
            Some(file) => file.write(|out| write!(out, "{}", anstream::adapter::strip_str(text))),
            None => print(text, self.to_stderr),
        }
    }

    /// With a file, the verdict is still printed, with the file's name; if the file fails, all of the text is.
    pub fn finish(&self, rendered: &str, verdict: &str, text: &str) -> Result<()> {
        let written = self.deliver(rendered);
        let shown = self.file.as_ref().map(|file| match written {
            Ok(()) => format!("{verdict}  Wrote {}.\n", printable(&file.path.to_string_lossy())),
            Err(_) => text.into(),
        });
        let printed = shown.map_or(Ok(()), |text| print(&text, self.to_stderr));
        written.and(printed)
    }

    /// The reader of standard output may leave early.
    pub fn stream(&self, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let Some(file) = &self.file else {
            let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
            return unless_closed(content(&mut out).and_then(|()| out.flush()));
        };
        file.write(content)
    }
}
