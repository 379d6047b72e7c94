//! One screen with its cursor and its search, and what each key does to them.

use ratatui::crossterm::event::KeyCode;
use stallscope_views::browse::{Link, Screen};

const SIDEWAYS_STEP: u16 = 16;

pub struct Pager {
    pub(crate) screen: Screen,
    /// These two are indexes of lines.
    pub(crate) cursor: usize,
    pub(crate) top: Option<usize>,
    pub(crate) left: u16,
    pub(crate) height: usize,
    pub(crate) search: String,
    pub(crate) is_typing: bool,
    pub(crate) message: Option<String>,
    pub(crate) has_changed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Follow(Link),
    Back,
    Quit,
}

impl Pager {
    pub fn new(screen: Screen) -> Self {
        let (top, left, search, is_typing, message) = Default::default();
        Self { cursor: screen.start, screen, top, left, height: 1, search, is_typing, message, has_changed: true }
    }

    /// A cursor that was moved stays with what it was on.
    pub fn replace(&mut self, screen: Screen) {
        let link = self.link().filter(|_| self.cursor > 0);
        let moved = screen.lines.iter().position(|line| link.is_some() && line.link == link);
        self.cursor = moved.unwrap_or(self.cursor).min(screen.lines.len().saturating_sub(1));
        (self.screen, self.has_changed) = (screen, true);
    }

    /// It stands in place of the keys until one is pressed.
    pub fn say(&mut self, message: Option<String>) {
        (self.message, self.has_changed) = (message, true);
    }

    fn link(&self) -> Option<Link> {
        self.screen.lines.get(self.cursor)?.link
    }

    pub(crate) fn press(&mut self, key: KeyCode) -> Option<Action> {
        use KeyCode::*;
        self.message = None;
        if self.is_typing {
            self.type_search(key);
            return None;
        }
        let (last, function) = (self.screen.lines.len().saturating_sub(1), self.link().and_then(Link::function));
        let function = function.or(self.screen.function);
        match key {
            Up | Char('k') => self.cursor = self.cursor.saturating_sub(1),
            Down | Char('j') => self.cursor = (self.cursor + 1).min(last),
            PageUp | Char('b') => self.cursor = self.cursor.saturating_sub(self.height),
            PageDown | Char(' ') => self.cursor = (self.cursor + self.height).min(last),
            Home | Char('g') => self.cursor = 0,
            End | Char('G') => self.cursor = last,
            Left | Char('h') => self.left = self.left.saturating_sub(SIDEWAYS_STEP),
            Right | Char('l') => self.left = (self.left + SIDEWAYS_STEP).min(100 * SIDEWAYS_STEP),
            Char('/') => (self.is_typing, self.search) = (true, String::new()),
            Char('n') => self.find(1, false),
            Char('N') => self.find(1, true),
            Enter => return self.link().map(Action::Follow),
            Char('f') => return Some(Action::Follow(Link::Functions)),
            Char('v') => return Some(Action::Follow(Link::Verdict)),
            Char('c') => return function.map(|it| Action::Follow(Link::Relatives(it))),
            Char('s') => return function.map(|it| Action::Follow(Link::Source(it, None))),
            Char('a') => {
                return function.map(|it| Action::Follow(Link::Assembly(it, self.link().and_then(Link::address))));
            }
            Esc | Backspace => return Some(Action::Back),
            Char('q') => return Some(Action::Quit),
            _ => {}
        }
        None
    }

    fn type_search(&mut self, key: KeyCode) {
        match key {
            KeyCode::Char(letter) => self.search.push(letter),
            KeyCode::Backspace => _ = self.search.pop(),
            KeyCode::Esc => (self.is_typing, self.search) = (false, String::new()),
            KeyCode::Enter => self.is_typing = false,
            _ => {}
        }
        self.find(0, false);
    }

    /// Moves to the next line that has the text in any letter case, and goes round at the end.
    fn find(&mut self, skipped: usize, is_backwards: bool) {
        let (lines, wanted) = (&self.screen.lines, self.search.to_lowercase());
        if wanted.is_empty() {
            return;
        }
        let steps = (skipped..lines.len() + skipped).map(|step| if is_backwards { lines.len() - step } else { step });
        let mut order = steps.map(|step| (self.cursor + step) % lines.len());
        match order.find(|&index| lines[index].text.to_lowercase().contains(&wanted)) {
            Some(index) => self.cursor = index,
            None => self.message = Some(format!("No line has \"{}\".", self.search)),
        }
    }
}
