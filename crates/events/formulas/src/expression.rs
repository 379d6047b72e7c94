//! Parses perf's expression language.

use stallscope_event_syntax::marked;

use crate::MetricError;

/// Intel's longest have about 100 KB.
const LONGEST: usize = 1 << 20;
/// Intel's deepest nest 30 brackets.
const DEEPEST: usize = 100;

#[derive(Debug, PartialEq)]
pub(crate) enum Expression {
    Number(f64),
    /// An event in perf's syntax, or a metric.
    Name(String),
    /// Without its `#`, in lower case.
    Literal(String),
    Ask(Question, String),
    /// Operators of one precedence, from left to right.
    Chain(Box<Self>, Vec<(Operator, Self)>),
    /// The value, the condition and the other value.
    If(Box<[Self; 3]>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Question {
    HasEvent,
    SourceCount,
    IsCpu,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Operator {
    Or,
    Xor,
    And,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
    Ratio,
}

use Operator::*;

/// From the lowest precedence to the highest.
const LEVELS: [&[(&str, Operator)]; 6] = [
    &[("|", Or)],
    &[("^", Xor)],
    &[("&", And)],
    &[("<=", AtMost), ("< =", AtMost), (">=", AtLeast), ("> =", AtLeast), ("<", Less), (">", Greater)],
    &[("+", Add), ("-", Subtract)],
    &[("*", Multiply), ("/", Divide), ("%", Remainder)],
];
const FUNCTIONS: [(&str, Operator); 3] = [("min", Min), ("max", Max), ("d_ratio", Ratio)];
const QUESTIONS: [(&str, Question); 3] =
    [("has_event", Question::HasEvent), ("source_count", Question::SourceCount), ("strcmp_cpuid_str", Question::IsCpu)];

impl Operator {
    /// NaN stands for "no value", and spreads.
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Or => f64::from(a != 0.0 || b != 0.0),
            Xor => f64::from((a != 0.0) != (b != 0.0)),
            And => f64::from(a != 0.0 && b != 0.0),
            Less => f64::from(a < b),
            AtMost => f64::from(a <= b),
            Greater => f64::from(a > b),
            AtLeast => f64::from(a >= b),
            Add => a + b,
            Subtract => a - b,
            Multiply => a * b,
            Divide if b == 0.0 => f64::NAN,
            Ratio if b == 0.0 => 0.0,
            Divide | Ratio => a / b,
            Remainder => a.trunc() % b.trunc(),
            Min => a.min(b),
            Max => a.max(b),
        }
    }
}

pub fn check_syntax(text: &str) -> Result<(), MetricError> {
    parse(text, &|_| false).map(drop)
}

/// perf needs a backslash before a hyphen in a name. Here that is optional where `is_event` knows the name.
pub(crate) fn parse(text: &str, is_event: &dyn Fn(&str) -> bool) -> Result<Expression, MetricError> {
    let mut parser = Parser { text, at: 0, depth: 0, is_event };
    if text.len() > LONGEST {
        return parser.fail(&format!("it is longer than {LONGEST} bytes"));
    }
    let expression = parser.conditional()?;
    if parser.rest().is_empty() { Ok(expression) } else { parser.fail("expected an operator") }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    is_event: &'a dyn Fn(&str) -> bool,
}

type Parsed = Result<Expression, MetricError>;

impl<'a> Parser<'a> {
    fn conditional(&mut self) -> Parsed {
        let value = self.chain(0)?;
        if !self.eat_word("if") {
            return Ok(value);
        }
        let condition = self.chain(0)?;
        if !self.eat_word("else") {
            return self.fail("expected `else`");
        }
        Ok(Expression::If(Box::new([value, condition, self.nested(Self::conditional)?])))
    }

    fn nested(&mut self, inner: fn(&mut Self) -> Parsed) -> Parsed {
        self.depth += 1;
        let parsed =
            if self.depth > DEEPEST { self.fail(&format!("it nests more than {DEEPEST} deep")) } else { inner(self) };
        self.depth -= 1;
        parsed
    }

    fn chain(&mut self, level: usize) -> Parsed {
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        let (first, mut others) = (self.chain(level + 1)?, Vec::new());
        while let Some((_, operator)) = operators.iter().find(|(sign, _)| self.eat(sign)) {
            others.push((*operator, self.chain(level + 1)?));
        }
        Ok(if others.is_empty() { first } else { Expression::Chain(first.into(), others) })
    }

    fn operand(&mut self) -> Parsed {
        if self.eat("-") {
            return Ok(Expression::Chain(
                Expression::Number(0.0).into(),
                vec![(Subtract, self.nested(Self::operand)?)],
            ));
        } else if self.eat("(") {
            return self.argument(")");
        } else if self.eat("#") {
            return Ok(Expression::Literal(self.name()?.to_lowercase()));
        } else if self.rest().starts_with(|first: char| first.is_ascii_digit() || first == '.') && !self.is_at_name() {
            return self.number();
        }
        let (start, name) = (self.at, self.name()?);
        if !self.eat("(") {
            Ok(Expression::Name(name))
        } else if let Some((_, operator)) = FUNCTIONS.iter().find(|(known, _)| *known == name) {
            Ok(Expression::Chain(self.argument(",")?.into(), vec![(*operator, self.argument(")")?)]))
        } else if let Some((_, question)) = QUESTIONS.iter().find(|(known, _)| *known == name) {
            let subject = self.name()?;
            if self.eat(")") { Ok(Expression::Ask(*question, subject)) } else { self.fail("expected `)`") }
        } else {
            self.at = start;
            self.fail("the functions are min, max, d_ratio, has_event, source_count and strcmp_cpuid_str")
        }
    }

    fn argument(&mut self, end: &str) -> Parsed {
        let inner = self.nested(Self::conditional)?;
        if self.eat(end) { Ok(inner) } else { self.fail(&format!("expected `{end}`")) }
    }

    /// As in `4K_Aliasing`.
    fn is_at_name(&mut self) -> bool {
        let after = self.rest().trim_start_matches(|digit: char| digit.is_ascii_digit());
        after.starts_with(char::is_alphabetic) && after.trim_start_matches(char::is_alphabetic).starts_with('_')
    }

    fn number(&mut self) -> Parsed {
        let rest = self.rest();
        let mut before = ' ';
        let is_past = |next: char| {
            let is_exponents_sign =
                "+-".contains(next) && "eE".contains(std::mem::replace(&mut before, next)) && !rest.starts_with("0x");
            before = next;
            !(next.is_ascii_alphanumeric() || next == '.' || is_exponents_sign)
        };
        let digits = &rest[..rest.find(is_past).unwrap_or(rest.len())];
        let hexadecimal = || u64::from_str_radix(digits.strip_prefix("0x")?, 16).ok().map(|number| number as f64);
        let Some(number) = digits.parse().ok().or_else(hexadecimal) else {
            return self.fail("expected a number, such as 64 or 1e9");
        };
        self.at += digits.len();
        Ok(Expression::Number(number))
    }

    fn name(&mut self) -> Result<String, MetricError> {
        let (rest, mut name, mut in_terms) = (self.rest(), String::new(), false);
        // The name's length, and that of its text, before each hyphen that has no backslash.
        let (mut characters, mut ends, mut end) = (rest.char_indices(), Vec::new(), rest.len());
        while let Some((at, character)) = characters.next() {
            match character {
                '\\' => name.extend(characters.next().map(|(_, escaped)| escaped)),
                '@' => (in_terms, name) = (!in_terms, name + "/"),
                '-' if !in_terms && ends.len() < 8 => {
                    ends.push((name.len(), at));
                    name.push('-');
                }
                _ if character.is_alphanumeric()
                    || "_.:".contains(character)
                    || in_terms && "-,=".contains(character) =>
                {
                    name.push(character)
                }
                _ => {
                    end = at;
                    break;
                }
            }
        }
        ends.push((name.len(), end));
        let (length, end) =
            ends[1..].iter().rev().find(|(length, _)| (self.is_event)(&name[..*length])).unwrap_or(&ends[0]);
        if *length == 0 {
            return self.fail("expected a number, an event or a metric");
        }
        self.at += end;
        Ok(name[..*length].into())
    }

    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, sign: &str) -> bool {
        let is_next = self.rest().starts_with(sign);
        self.at += if is_next { sign.len() } else { 0 };
        is_next
    }

    fn eat_word(&mut self, word: &str) -> bool {
        let goes_on = |after: &str| after.starts_with(|next: char| next.is_alphanumeric() || next == '_');
        self.rest().strip_prefix(word).is_some_and(|after| !goes_on(after)) && self.eat(word)
    }

    fn fail<T>(&mut self, message: &str) -> Result<T, MetricError> {
        let is_comma = self.rest().starts_with(',');
        let hint = if is_comma { "; numbers take a decimal point and no commas" } else { "" };
        Err(MetricError::Invalid(format!("{message}{hint}\n{}", marked(self.text, self.at..self.at))))
    }
}
