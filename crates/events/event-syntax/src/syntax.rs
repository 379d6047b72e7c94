//! Splits an event list into its parts, without looking any name up.

use crate::error::{Fault, Span};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Word<'a> {
    pub text: &'a str,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) struct Term<'a> {
    pub name: Word<'a>,
    pub value: Option<Word<'a>>,
}

/// `name[:part]...[/terms/[modifiers]]`. Only the names tell a tracepoint from a modifier.
#[derive(Debug)]
pub(crate) struct Item<'a> {
    pub whole: Word<'a>,
    /// libpfm's name of a CPU, before `::`.
    pub cpu: Option<Word<'a>>,
    pub name: Word<'a>,
    pub parts: Vec<Word<'a>>,
    /// The `/LEN` of a breakpoint.
    pub length: Option<Word<'a>>,
    pub terms: Option<Vec<Term<'a>>>,
    pub modifiers: Option<Word<'a>>,
}

/// One event, or those of a pair of braces.
#[derive(Debug)]
pub(crate) struct Entry<'a> {
    pub items: Vec<Item<'a>>,
    pub is_group: bool,
    pub modifiers: Option<Word<'a>>,
}

pub(crate) fn parse_list(text: &str) -> Result<Vec<Entry<'_>>, Fault> {
    let mut cursor = Cursor { text, at: 0 };
    let entries = cursor.separated(Cursor::entry)?;
    if cursor.rest().is_empty() { Ok(entries) } else { cursor.expected("a comma") }
}

/// The content of a file in a PMU's `events` folder.
pub(crate) fn parse_terms(text: &str) -> Result<Vec<Term<'_>>, Fault> {
    Cursor { text, at: 0 }.separated(Cursor::term)
}

impl Word<'_> {
    pub fn number(&self) -> Result<u64, Fault> {
        let hexadecimal = self.text.strip_prefix("0x").or(self.text.strip_prefix("0X"));
        self.in_radix(hexadecimal.unwrap_or(self.text), if hexadecimal.is_some() { 16 } else { 10 })
    }

    /// The number of a word like `r1a8`.
    pub fn raw_code(&self) -> Option<Result<u64, Fault>> {
        let digits = self.text.strip_prefix("r0x").or(self.text.strip_prefix('r'))?;
        is_in_radix(digits, 16).then(|| self.in_radix(digits, 16))
    }

    fn in_radix(&self, digits: &str, radix: u32) -> Result<u64, Fault> {
        u64::from_str_radix(digits, radix).or_else(|_| match self.text {
            _ if is_in_radix(digits, radix) => Fault::at(&self.span, "this number does not fit in 64 bits"),
            text if is_in_radix(text, 16) => {
                Fault::at(&self.span, format!("not a decimal number; did you mean `0x{text}`?"))
            }
            _ => Fault::at(&self.span, "expected a number, such as 12 or 0xd0"),
        })
    }
}

fn is_in_radix(digits: &str, radix: u32) -> bool {
    !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix))
}

struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    fn separated<T>(&mut self, one: fn(&mut Self) -> Result<T, Fault>) -> Result<Vec<T>, Fault> {
        let mut all = Vec::new();
        loop {
            self.take_while(char::is_whitespace);
            all.push(one(self)?);
            self.take_while(char::is_whitespace);
            if !self.eat(',') {
                return Ok(all);
            }
        }
    }

    fn entry(&mut self) -> Result<Entry<'a>, Fault> {
        // A group may have a name, which nothing shows.
        let start = self.at;
        self.take_while(is_in_word);
        if !self.eat('{') {
            self.at = start;
            return Ok(Entry { items: vec![self.item()?], is_group: false, modifiers: None });
        }
        let items = self.separated(Self::item)?;
        if !self.eat('}') {
            return self.expected("`}` to close the group");
        }
        let modifiers = self.eat(':').then(|| self.word("modifiers")).transpose()?;
        Ok(Entry { items, is_group: true, modifiers })
    }

    fn item(&mut self) -> Result<Item<'a>, Fault> {
        let (start, mut name, mut cpu) = (self.at, self.word("an event")?, None);
        if self.rest().starts_with("::") {
            self.at += 2;
            cpu = Some(std::mem::replace(&mut name, self.word("an event")?));
        }
        let (mut parts, mut length, mut terms, mut modifiers) = (Vec::new(), None, None, None);
        while self.eat(':') {
            let part = self.word("modifiers, a unit mask or a tracepoint's name")?;
            self.eat('=').then(|| self.word("a value")).transpose()?;
            parts.push(self.since(part.span.start));
            let has_length = self.rest().strip_prefix('/').is_some_and(|rest| rest.starts_with(char::is_numeric));
            if name.text == "mem" && parts.len() == 1 && has_length && self.eat('/') {
                length = Some(self.word("a length")?);
            }
        }
        if self.eat('/') {
            terms = Some(if self.rest().starts_with('/') { Vec::new() } else { self.separated(Self::term)? });
            if !self.eat('/') {
                return self.expected("`/` to close the terms");
            }
            self.eat(':');
            modifiers = Some(self.take_while(is_in_word));
        }
        Ok(Item { whole: self.since(start), cpu, name, parts, length, terms, modifiers })
    }

    fn term(&mut self) -> Result<Term<'a>, Fault> {
        let name = self.word("a term, such as event=0xd0")?;
        self.take_while(char::is_whitespace);
        Ok(Term { name, value: self.eat('=').then(|| self.value()).transpose()? })
    }

    fn value(&mut self) -> Result<Word<'a>, Fault> {
        self.take_while(char::is_whitespace);
        let Some(quote) = ['\'', '"'].into_iter().find(|&quote| self.eat(quote)) else {
            let value = self.take_while(|character| is_in_word(character) || character == ':');
            return if value.text.is_empty() { self.expected("a value") } else { Ok(value) };
        };
        let value = self.take_while(|character| character != quote);
        if self.eat(quote) { Ok(value) } else { self.expected("a closing quote") }
    }

    fn word(&mut self, what: &str) -> Result<Word<'a>, Fault> {
        let word = self.take_while(is_in_word);
        if word.text.is_empty() { self.expected(what) } else { Ok(word) }
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> Word<'a> {
        let start = self.at;
        self.at = self.text.len() - self.rest().trim_start_matches(wanted).len();
        self.since(start)
    }

    fn eat(&mut self, character: char) -> bool {
        let is_next = self.rest().starts_with(character);
        self.at += usize::from(is_next);
        is_next
    }

    fn since(&self, start: usize) -> Word<'a> {
        Word { text: &self.text[start..self.at], span: start..self.at }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn expected<T>(&self, what: &str) -> Result<T, Fault> {
        let next = self.rest().chars().next();
        let found = next.map_or("the end".into(), |next| format!("`{}`", next.escape_debug()));
        Fault::at(&(self.at..self.at + next.map_or(0, char::len_utf8)), format!("expected {what}, and found {found}"))
    }
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || "_-.*?[]!".contains(character)
}
