//! Takes over the terminal, and gives it back however we end.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::getpgrp;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use ratatui::crossterm::{cursor, execute};
use ratatui::layout::Size;
use stallscope_process::signals::{Signals, were_asked_to_end};

use crate::drawing::draw;
use crate::pager::{Action, Pager};

/// A step returns within this time, so that its caller can bring a new screen.
const LONGEST_WAIT: Duration = Duration::from_millis(150);

pub struct Terminal {
    /// Dropping it would panic if the terminal is gone.
    screen: ManuallyDrop<DefaultTerminal>,
    keyboard: File,
    signals: Signals,
    /// The size at which the pager was drawn, unless it has changed since.
    drawn: Option<Size>,
}

impl Terminal {
    pub fn is_there() -> bool {
        io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb")
    }

    /// No other thread may be running, since that would still take the signals that kill.
    pub fn open() -> io::Result<Self> {
        let (keyboard, signals) = (File::open("/dev/tty")?, Signals::take_over()?);
        let screen = ManuallyDrop::new(ratatui::try_init().inspect_err(|_| restore())?);
        Ok(Self { screen, keyboard, signals, drawn: None })
    }

    pub fn show(&mut self, pager: &mut Pager) -> io::Result<()> {
        self.drawn = Some(self.screen.draw(|frame| draw(frame, pager))?.area.as_size());
        Ok(())
    }

    /// Waits briefly for a key, and returns what it asks for beyond moving.
    pub fn step(&mut self, pager: &mut Pager) -> io::Result<Option<Action>> {
        self.signals.wait(Duration::ZERO);
        // crossterm would read a terminal that has hung up for ever. So the waiting is ours, and that is checked first.
        if were_asked_to_end() || !self.keyboard.is_terminal() {
            return Ok(Some(Action::Quit));
        }
        if std::mem::take(&mut pager.has_changed) || self.drawn != Some(self.screen.size()?) {
            self.show(pager)?;
        }
        if !event::poll(Duration::ZERO)? {
            self.signals.wait_also_for(&[self.keyboard.as_fd()], LONGEST_WAIT);
            return Ok(None);
        }
        let Event::Key(key) = event::read()? else { return Ok(None) };
        self.drawn = None;
        match key {
            KeyEvent { modifiers: KeyModifiers::CONTROL, code: KeyCode::Char(letter), .. } => match letter {
                'c' => return Ok(Some(Action::Quit)),
                'z' => self.suspend()?,
                'l' => self.screen.clear()?,
                _ => {}
            },
            KeyEvent { code, .. } => return Ok(pager.press(code)),
        }
        Ok(None)
    }

    /// In raw mode, the terminal leaves Ctrl-Z to us. The kernel drops this signal if no shell is there to resume us.
    fn suspend(&mut self) -> io::Result<()> {
        restore();
        let stop = SigSet::from(Signal::SIGTSTP);
        stop.thread_unblock()?;
        killpg(getpgrp(), Signal::SIGTSTP)?;
        stop.thread_block()?;
        enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen)?;
        self.screen.clear()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

/// A terminal that is gone needs neither.
fn restore() {
    let _ = (disable_raw_mode(), execute!(io::stdout(), LeaveAlternateScreen, cursor::Show));
}
