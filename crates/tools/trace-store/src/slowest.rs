//! What the slowest 1% of the requests do differently from the others.

use crate::span_sums::{FEWEST_SHARING, SpanSums, Sums};
use crate::{Error, Store};

/// Of the extra time, for a span to be listed.
const LEAST_PART: f64 = 0.03;
/// This is the chance of listing any value at all that makes no difference.
const CHANCE: f64 = 0.01;
/// For the means of a number to differ.
const LEAST_RATIO: f64 = 1.5;
const LEAST_DEVIATIONS: f64 = 4.0;
const MOST_OF_A_KIND: usize = 10;

/// Each gives a name, whether the request is slow, and an amount.
const COUNTERS: &str = "SELECT key, is_slow, value FROM chosen JOIN requests USING (trace_id), json_each(counters)";
const FEATURE_NUMBERS: &str =
    "SELECT name, is_slow, value FROM chosen JOIN features USING (trace_id) WHERE typeof(value) IN ('integer', 'real')";
const FEATURE_VALUES: &str = "SELECT name || ' = ' || value, is_slow, 1 FROM chosen JOIN features USING (trace_id) \
    WHERE (name, value) IN (SELECT name, value FROM chosen JOIN features USING (trace_id) WHERE is_slow)";

/// One way in which they differ. Amounts are means for a request.
#[derive(Debug)]
pub struct Slowest {
    pub kind: &'static str,
    pub what: String,
    pub slowest: f64,
    pub others: f64,
    pub unit: &'static str,
}

impl Store {
    /// `condition` is SQL on the table of requests. Call it once.
    pub fn slowest(&self, condition: &str) -> Result<Vec<Slowest>, Error> {
        self.0
            .execute("CREATE TEMP TABLE chosen (trace_id TEXT PRIMARY KEY, is_slow, duration_ns) WITHOUT ROWID", [])?;
        let choice = format!(
            "INSERT INTO chosen SELECT trace_id, row_number() OVER (ORDER BY duration_ns DESC, trace_id) <= (count(*) OVER () + 99) / 100, \
             duration_ns FROM requests WHERE ({condition}\n)"
        );
        let chosen = self.0.execute(&choice, [])?;
        if chosen < 2 {
            return Err(Error::Invalid(format!(
                "it takes at least 2 requests, and is telling from 300; it has {chosen}"
            )));
        }
        let spans = SpanSums::of(&self.0)?;
        let Sums(_, [others, slowest]) = self.sums("SELECT '', is_slow, duration_ns / 1e6 FROM chosen")?.remove(0);
        let (counts, extra_ms) = ([others[0], slowest[0]], slowest[1] / slowest[0] - others[1] / others[0]);
        let row = |kind, what, [others, slowest]: [f64; 2], unit| Slowest { kind, what, slowest, others, unit };
        let mut rows = vec![
            row("requests", "how many".into(), counts, ""),
            row("requests", "duration".into(), [others[1] / others[0], slowest[1] / slowest[0]], "ms"),
        ];
        let mut add = |kind, unit, mut found: Vec<(f64, String, [f64; 2])>| {
            found.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
            rows.extend(found.into_iter().take(MOST_OF_A_KIND).map(|(_, what, means)| row(kind, what, means, unit)));
        };

        for (kind, times) in [("critical path", spans.critical_ms), ("own CPU time", spans.own_cpu_ms)] {
            let all = times.sums(|sum, _| sum).into_iter();
            let means = all.map(|Sums(what, sums)| (what, [0, 1].map(|side| sums[side][1] / counts[side])));
            let extras = means.map(|(what, means)| (means[1] - means[0], what, means));
            add(kind, "ms", extras.filter(|(extra, ..)| *extra > LEAST_PART * extra_ms).collect());
        }
        let [names, values] = [spans.spans, spans.values].map(|it| it.sums(|_, _| 1.0));
        for (kind, mut all) in [("span", names), ("attribute", values), ("feature", self.sums(FEATURE_VALUES)?)] {
            all.retain(|Sums(_, [_, slowest])| slowest[0] >= FEWEST_SHARING);
            let tests = all.len().max(100) as f64;
            let scored = all.into_iter().map(|Sums(what, sums)| {
                let overall = (sums[0][0] + sums[1][0]) / (counts[0] + counts[1]);
                let shares = [0, 1].map(|side| sums[side][0] / counts[side]);
                (
                    if shares[1] > 1.2 * overall { counts[1] * divergence(shares[1], overall) } else { 0.0 },
                    what,
                    shares.map(|it| 100.0 * it),
                )
            });
            add(kind, "% have it", scored.filter(|(surprise, ..)| *surprise > (tests / CHANCE).ln()).collect());
        }
        for (kind, all) in [
            ("calls", spans.calls.sums(|sum, _| sum)),
            ("counter", self.sums(COUNTERS)?),
            ("feature", self.sums(FEATURE_NUMBERS)?),
            ("attribute", spans.numbers.sums(|sum, count| sum / count)),
        ] {
            add(kind, "", all.into_iter().filter_map(Sums::difference).collect());
        }
        Ok(rows)
    }

    fn sums(&self, amounts: &str) -> Result<Vec<Sums>, Error> {
        let sides = [0, 1].map(|side| {
            ["1", "amount", "1.0 * amount * amount"]
                .map(|it| format!("total({it}) FILTER (WHERE is_slow = {side})"))
                .join(", ")
        });
        let sql = format!(
            "WITH amounts (what, is_slow, amount) AS ({amounts}) SELECT what, {} FROM amounts GROUP BY what",
            sides.join(", ")
        );
        let read = |row: &rusqlite::Row| {
            let side =
                |first: usize| Ok::<_, rusqlite::Error>([row.get(first)?, row.get(first + 1)?, row.get(first + 2)?]);
            Ok(Sums(
                String::from_utf8_lossy(row.get_ref(0)?.as_bytes().unwrap_or_default()).into(),
                [side(1)?, side(4)?],
            ))
        };
        Ok(self.0.prepare(&sql)?.query_map([], read)?.collect::<Result<_, _>>()?)
    }
}

impl Sums {
    /// By how many standard errors the means differ, if that is clear and large.
    fn difference(self) -> Option<(f64, String, [f64; 2])> {
        let Self(what, sides @ [others, slowest]) = self;
        let means = sides.map(|[count, sum, _]| sum / count);
        let [count, sum, squares] = [0, 1, 2].map(|which| others[which] + slowest[which]);
        let deviations = (means[1] - means[0]).abs() / ((squares / count - (sum / count).powi(2)) / slowest[0]).sqrt();
        let is_large = means[1].abs().max(means[0].abs()) >= LEAST_RATIO * means[1].abs().min(means[0].abs());
        (deviations >= LEAST_DEVIATIONS && is_large).then_some((deviations, what, means))
    }
}

/// By Chernoff's bound, n draws show `share` by chance with a probability below exp(-n times this).
fn divergence(share: f64, expected: f64) -> f64 {
    let term = |share: f64, expected: f64| if share > 0.0 { share * (share / expected).ln() } else { 0.0 };
    term(share, expected) + term(1.0 - share, 1.0 - expected)
}
