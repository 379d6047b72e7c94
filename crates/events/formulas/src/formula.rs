//! An expression with its metrics expanded and its constants folded, ready for counts.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use stallscope_catalog::MetricInfo;
use stallscope_event_syntax::Resolver;

use crate::expression::{Expression, Operator, Question, parse};
use crate::{MachineFacts, MetricError, resolve_on};

/// Intel's reach 8.
const LONGEST_CHAIN: usize = 32;
/// Of calls in all. Stack frames are small, and the longest chain of the deepest expressions would not be.
const DEEPEST: usize = 1000;
const TIMES: [&str; 3] = ["duration_time", "user_time", "system_time"];

/// Each step uses only earlier ones, so a metric that is named twice is worked out once.
/// Recordings hold it, so the names of its fields, steps and operators must stay.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Formula {
    /// In perf's syntax. A branch that a constant condition rules out leaves none here.
    pub inputs: Vec<String>,
    steps: Vec<Step>,
    result: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Step {
    Constant(#[serde(deserialize_with = "number_or_nan")] f64),
    Input(usize),
    Apply(Operator, usize, usize),
    /// The condition comes first.
    Choose([usize; 3]),
}

/// JSON has only null for a number that is not finite.
fn number_or_nan<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(f64::NAN))
}

struct Compiler<'a> {
    resolver: &'a Resolver<'a>,
    facts: &'a dyn MachineFacts,
    core: &'a str,
    formula: Formula,
    /// Whether names of metrics are replaced by their expressions, or are inputs.
    expands: bool,
    done: HashMap<String, usize>,
    chain: Vec<String>,
    depth: usize,
}

impl Formula {
    pub fn of(metric: &MetricInfo, resolver: &Resolver, facts: &dyn MachineFacts) -> Result<Self, MetricError> {
        Self::compile(metric, &metric.expression, true, resolver, facts)
    }

    /// Its inputs are metrics.
    pub(crate) fn of_suspicion(metric: &MetricInfo, resolver: &Resolver, facts: &dyn MachineFacts) -> Option<Self> {
        Self::compile(metric, &metric.suspect, false, resolver, facts).ok()
    }

    fn compile(
        metric: &MetricInfo,
        text: &str,
        expands: bool,
        resolver: &Resolver,
        facts: &dyn MachineFacts,
    ) -> Result<Self, MetricError> {
        let (formula, (done, chain, depth)) =
            (Self { inputs: Vec::new(), steps: Vec::new(), result: 0 }, Default::default());
        let mut compiler = Compiler { resolver, facts, core: &metric.pmu, formula, expands, done, chain, depth };
        let result = compiler.metric(metric, text)?;
        Ok(Self { result, ..compiler.formula })
    }

    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("a formula has no map")
    }

    /// None unless every step can be worked out.
    pub fn decode(text: &str) -> Option<Self> {
        let formula: Self = serde_json::from_str(text).ok()?;
        let is_sound = formula.steps.iter().enumerate().all(|(place, step)| match *step {
            Step::Constant(_) => true,
            Step::Input(index) => index < formula.inputs.len(),
            Step::Apply(_, a, b) => a.max(b) < place,
            Step::Choose(parts) => parts.iter().all(|&part| part < place),
        });
        (is_sound && formula.result < formula.steps.len()).then_some(formula)
    }

    /// `inputs` are raw counts, and NaN where there is none. None if that matters, or something is divided by 0.
    pub fn value(&self, inputs: &[f64]) -> Option<f64> {
        let mut values: Vec<f64> = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            values.push(match *step {
                Step::Constant(value) => value,
                Step::Input(index) => inputs[index],
                Step::Apply(operator, a, b) => operator.apply(values[a], values[b]),
                Step::Choose([condition, ..]) if values[condition].is_nan() => f64::NAN,
                Step::Choose([condition, yes, no]) => values[if values[condition] != 0.0 { yes } else { no }],
            });
        }
        Some(values[self.result]).filter(|value| value.is_finite())
    }
}

impl Compiler<'_> {
    fn metric(&mut self, metric: &MetricInfo, text: &str) -> Result<usize, MetricError> {
        let is_circular = self.chain.contains(&metric.name);
        self.chain.push(metric.name.clone());
        if is_circular || self.chain.len() > LONGEST_CHAIN {
            let problem = if is_circular {
                "is circular".into()
            } else {
                format!("leads through more than {LONGEST_CHAIN} others")
            };
            return Err(MetricError::Invalid(format!(
                "{} {problem}: {}",
                metric.whereabouts(),
                self.chain.join(" uses ")
            )));
        }
        let expression = parse(text, &|name| resolve_on(self.resolver, self.core, name).is_ok());
        let step = self.expression(&expression.map_err(|error| error.within(&metric.whereabouts()))?, metric)?;
        self.chain.pop();
        Ok(step)
    }

    fn expression(&mut self, expression: &Expression, within: &MetricInfo) -> Result<usize, MetricError> {
        let invalid = |message: String| MetricError::Invalid(message).within(&within.whereabouts());
        self.depth += 1;
        let step = match expression {
            _ if self.depth > DEEPEST => {
                return Err(invalid(format!("with the metrics that it uses, it nests more than {DEEPEST} deep")));
            }
            Expression::Number(number) => self.push(Step::Constant(*number)),
            Expression::Literal(name) if name == "na" => self.push(Step::Constant(f64::NAN)),
            Expression::Literal(name) => {
                let value = self
                    .facts
                    .literal(name)
                    .ok_or_else(|| invalid(format!("`#{name}` is not a literal that is known here")))?;
                self.push(Step::Constant(value))
            }
            Expression::Ask(question, subject) => {
                let boxes = || resolve_on(self.resolver, self.core, subject).map_or(0, |event| event.encodings().len());
                let answer = match question {
                    Question::HasEvent => self.facts.has_event(self.core, subject).into(),
                    Question::IsCpu => self.resolver.catalog.cpu().is_at_least(subject).into(),
                    Question::SourceCount => boxes() as f64,
                };
                self.push(Step::Constant(answer))
            }
            Expression::Name(name) => self.name(name, within)?,
            Expression::Chain(first, others) => {
                let mut step = self.expression(first, within)?;
                for (operator, other) in others {
                    let other = self.expression(other, within)?;
                    step = self.apply(*operator, step, other);
                }
                step
            }
            Expression::If(parts) => {
                let ([yes, _, no], condition) = (&**parts, self.expression(&parts[1], within)?);
                match self.formula.steps[condition] {
                    Step::Constant(value) if !value.is_nan() => {
                        self.expression(if value != 0.0 { yes } else { no }, within)?
                    }
                    _ => {
                        let choice = [condition, self.expression(yes, within)?, self.expression(no, within)?];
                        self.push(Step::Choose(choice))
                    }
                }
            }
        };
        self.depth -= 1;
        Ok(step)
    }

    fn name(&mut self, name: &str, within: &MetricInfo) -> Result<usize, MetricError> {
        let known_as = format!("{:?} {}", within.layer, name.to_lowercase());
        if let Some(step) = self.done.get(&known_as) {
            return Ok(*step);
        }
        let catalog = self.resolver.catalog;
        // A metric may be named after the event that it shows.
        let is_own_event =
            name.eq_ignore_ascii_case(&within.name) && resolve_on(self.resolver, self.core, name).is_ok();
        let metric =
            if self.expands && !is_own_event { catalog.metric_within(within.layer, self.core, name)? } else { None };
        let latency_of = name.strip_suffix(":R").or_else(|| name.strip_suffix("/R")?.rsplit('/').next());
        let step = match (metric, latency_of) {
            (Some(metric), _) => self.metric(&metric, &metric.expression)?,
            (None, Some(event)) => {
                let latency = catalog
                    .events_starting(event)?
                    .into_iter()
                    .filter(|known| known.name == event)
                    .find_map(|known| known.latency);
                self.push(Step::Constant(latency.unwrap_or(f64::NAN)))
            }
            (None, None) => {
                self.formula.inputs.push(if name == "TSC" { "msr/tsc/" } else { name }.into());
                let count = self.push(Step::Input(self.formula.inputs.len() - 1));
                let in_seconds = TIMES.contains(&name).then(|| self.push(Step::Constant(1e-9)));
                in_seconds.map_or(count, |scale| self.apply(Operator::Multiply, count, scale))
            }
        };
        self.done.insert(known_as, step);
        Ok(step)
    }

    fn apply(&mut self, operator: Operator, a: usize, b: usize) -> usize {
        self.push(match (self.formula.steps[a], self.formula.steps[b]) {
            (Step::Constant(a), Step::Constant(b)) => Step::Constant(operator.apply(a, b)),
            _ => Step::Apply(operator, a, b),
        })
    }

    fn push(&mut self, step: Step) -> usize {
        self.formula.steps.push(step);
        self.formula.steps.len() - 1
    }
}
