//! A top-down tree, cut to the branches that cross their thresholds.

use stallscope_catalog::Catalog;
use stallscope_evidence::first_few;
use stallscope_readings::Drill;

use crate::lines::wrapped;
use crate::printable;
use crate::units::{count, percent};

const MOST_NAMED: usize = 4;

pub struct DrillView<'a> {
    pub drill: &'a Drill,
    pub catalog: &'a Catalog,
    /// It ends the title, as in `'ls -l'`.
    pub subject: &'a str,
    /// What `record` needs to sample the same, as in `-- ls -l`.
    pub target: &'a str,
    pub runs: usize,
    /// What is to be said of the counts themselves.
    pub remarks: &'a [String],
    /// Whether nodes below their thresholds are shown too.
    pub shows_all: bool,
}

impl DrillView<'_> {
    pub fn text(&self) -> String {
        let Self { drill, subject, .. } = self;
        let nodes = &drill.tree.nodes;
        let is_shown = |&node: &usize| self.shows_all || nodes[node].level == 1 || drill.is_followed(node);
        let lines = String::from_iter((0..nodes.len()).filter(is_shown).filter_map(|node| self.line(node)));
        let mut sentences =
            Vec::from_iter((0..nodes.len()).filter(|&node| drill.is_bottleneck(node)).map(|it| self.advice(it)));
        let is_known = |node| drill.reading(node).is_some_and(|(_, row)| row.trusted().is_ok());
        if sentences.is_empty() && drill.considered().all(is_known) {
            sentences.push(paragraph("Nothing crosses its threshold."));
        }
        sentences.extend(self.notes().iter().chain(self.remarks).map(|note| paragraph(note)));
        format!(
            "\n Top-down for {}, to level {}:\n\n{lines}\n{}\n",
            printable(subject),
            drill.depth,
            sentences.concat()
        )
    }

    fn line(&self, node: usize) -> Option<String> {
        let (metric, row) = self.drill.reading(node)?;
        let (value, remark) = match row.trusted() {
            Ok(value) if self.drill.is_bottleneck(node) => (Some(value), "<== the bottleneck".into()),
            Ok(value) => (Some(value), String::new()),
            Err(why) => (None, format!("# {why}")),
        };
        let value = value.map_or("<not counted>".into(), |value| format!("{:.1}", metric.info.in_unit(value)));
        let unit = if metric.info.is_in_percent() { "%" } else { " " };
        let name = "  ".repeat(usize::from(self.drill.tree.nodes[node].level - 1)) + &metric.label;
        Some(printable(format!("{value:>14} {unit}  {name:44} {remark}").trim_end()) + "\n")
    }

    fn advice(&self, node: usize) -> String {
        let (tree, info) = (&self.drill.tree, &self.drill.tree.nodes[node].info);
        let about = info.about.split(". ").next().unwrap_or_default().trim_end_matches('.');
        let event = tree.path_from(node).find_map(|node| tree.nodes[node].event_to_sample(self.catalog));
        let command = match event {
            Some(event) => format!("stallscope record -e {event} {}", self.target),
            None => format!("stallscope diagnose {}", self.target),
        };
        // A command stays on one line, so that it can be pasted.
        paragraph(&format!("{}: {about}.", info.name)) + &format!(" To find where: {}\n", printable(&command))
    }

    fn notes(&self) -> Vec<String> {
        let readings = Vec::from_iter(self.drill.considered().filter_map(|node| self.drill.reading(node)));
        let missing =
            Vec::from_iter(readings.iter().filter_map(|(metric, row)| Some((&*metric.label, row.trusted().err()?))));
        let unknown = missing.first().map(|(_, why)| {
            let names = first_few(&Vec::from_iter(missing.iter().map(|(name, _)| name.to_string())), MOST_NAMED);
            format!("The bottleneck may lie elsewhere, since there is no value for {names} ({why}).")
        });
        let least =
            readings.iter().filter(|(_, row)| row.value.is_ok()).map(|(_, row)| row.coverage).fold(1.0, f64::min);
        let shared = (least < 0.99 && self.runs == 1).then(|| {
            format!(
                "Some events had a counter for only {} of the time. --exact reruns the command instead.",
                percent(least)
            )
        });
        let reruns = (self.runs > 1).then(|| format!("This took {} of the command.", count(self.runs, "run")));
        let stopped =
            self.drill.is_unfinished().then(|| "The bottleneck may lie deeper: the later runs were called off.".into());
        [unknown, stopped, shared, reruns].into_iter().flatten().collect()
    }
}

fn paragraph(text: &str) -> String {
    wrapped(&printable(text), " ", "   ")
}
