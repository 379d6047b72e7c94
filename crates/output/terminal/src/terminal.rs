//! Takes over the terminal, and gives it back however we end.

use std::io::{self, IsTerminal};
use std::time::Duration;

use nix::sys::signal::{Signal, raise};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use ratatui::crossterm::{cursor, execute};
use ratatui::layout::Size;
use stallscope_process::signals::{Signals, were_asked_to_end};

use crate::drawing::draw;
use crate::pager::{Action, Pager};

/// Signals and a new size are noticed within this time.
const LONGEST_WAIT: Duration = Duration::from_millis(150);

pub struct Terminal {
    screen: DefaultTerminal,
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
        let signals = Signals::take_over()?;
        let screen = ratatui::try_init().inspect_err(|_| restore())?;
        Ok(Self { screen, signals, drawn: None })
    }

    pub fn show(&mut self, pager: &mut Pager) -> io::Result<()> {
        self.drawn = Some(self.screen.draw(|frame| draw(frame, pager))?.area.as_size());
        Ok(())
    }

    /// Waits briefly for a key, and returns what it asks for beyond moving.
    pub fn step(&mut self, pager: &mut Pager) -> io::Result<Option<Action>> {
        self.signals.wait(Duration::ZERO);
        if were_asked_to_end() {
            return Ok(Some(Action::Quit));
        }
        if std::mem::take(&mut pager.has_changed) || self.drawn != Some(self.screen.size()?) {
            self.show(pager)?;
        }
        let Some(Event::Key(key)) = event::poll(LONGEST_WAIT)?.then(event::read).transpose()? else { return Ok(None) };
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

    /// In raw mode, the terminal leaves Ctrl-Z to us.
    fn suspend(&mut self) -> io::Result<()> {
        restore();
        raise(Signal::SIGSTOP)?;
        enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen)?;
        self.screen.clear()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.screen.show_cursor();
        restore();
    }
}

/// A terminal that is gone needs neither.
fn restore() {
    let _ = (disable_raw_mode(), execute!(io::stdout(), LeaveAlternateScreen, cursor::Show));
}
