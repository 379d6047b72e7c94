//! Man pages and shell completions, made from the same definitions as `--help`.

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;

use crate::arguments::Arguments;
use crate::exit;

pub fn run(folder: &Path) -> ExitCode {
    exit::after(write(folder).with_context(|| format!("cannot write into {}", folder.display())))
}

fn write(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let mut command = Arguments::command().disable_help_subcommand(true);
    command.build();
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(shell, &mut command, "stallscope", folder)?;
    }
    Ok(write_pages(&command, folder)?)
}

fn write_pages(command: &Command, folder: &Path) -> std::io::Result<()> {
    let name = command.get_display_name().unwrap_or(command.get_name());
    let mut page = Vec::new();
    clap_mangen::Man::new(command.clone())
        .source(concat!("stallscope ", env!("CARGO_PKG_VERSION")))
        .render(&mut page)?;
    let examples = command.get_before_help().map(ToString::to_string).unwrap_or_default();
    let lines = examples.lines().skip(1).map(|line| line.replace('-', "\\-").replace('\'', "\\(aq") + "\n");
    page.extend(format!(".SH EXAMPLES\n.nf\n{}.fi\n", String::from_iter(lines)).bytes());
    fs::write(folder.join(format!("{name}.1")), page)?;
    command.get_subcommands().filter(|it| !it.is_hide_set()).try_for_each(|it| write_pages(it, folder))
}
