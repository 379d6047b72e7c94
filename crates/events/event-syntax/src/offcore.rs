//! Composes the filter of an offcore response event from its parts, and takes one apart.

use stallscope_catalog::{EventInfo, Part, PartKind, key, suggestion};

use crate::Resolver;
use crate::error::{Fault, at};
use crate::syntax::Word;

const FIRST: &str = "OFFCORE_RESPONSE_0";
const SECOND: &str = "OFFCORE_RESPONSE_1";

pub(crate) fn is_base(name: &str) -> bool {
    [FIRST, SECOND, "OFFCORE_RESPONSE", "OCR"].iter().any(|base| base.eq_ignore_ascii_case(name))
}

impl Resolver<'_> {
    pub(crate) fn compose(&self, base: &Word, words: &[Word]) -> Result<Vec<EventInfo>, Fault> {
        let register = if base.text.eq_ignore_ascii_case(SECOND) { SECOND } else { FIRST };
        let (mut composed, mut fault) = (Vec::new(), None);
        for event in at(&base.span, self.catalog.event(register))? {
            match filter(&at(&base.span, self.catalog.offcore_parts(&event.pmu))?, base, words) {
                Ok(bits) => {
                    composed.push(EventInfo { terms: format!("{},offcore_rsp={bits:#x}", event.terms), ..event })
                }
                Err(Fault { span, message }) => fault = Some(Fault { span, message: message + &self.about_tables() }),
            }
        }
        fault.filter(|_| composed.is_empty()).map_or(Ok(composed), Err)
    }
}

/// As in libpfm, what is left out means "any".
fn filter(parts: &[Part], base: &Word, words: &[Word]) -> Result<u64, Fault> {
    let (whole, mut chosen) =
        (Vec::from_iter(words.iter().map(|word| word.text)).join(".").to_uppercase(), Vec::<&Part>::new());
    let mut rest = whole.as_str();
    while !rest.is_empty() {
        // libpfm has underscores where Intel has dots, but never the other way round.
        let after = |name: &String| {
            let after = rest.strip_prefix(name).or_else(|| rest.strip_prefix(&key(name)));
            after.filter(|after| after.is_empty() || after.starts_with(['.', '_']))
        };
        let candidates =
            parts.iter().flat_map(|part| part.names.iter().filter_map(after).map(move |after| (part, after)));
        let Some((part, after)) = candidates.min_by_key(|(_, after)| after.len()) else {
            let mut end = 0;
            let reaches_the_rest = |word: &&Word| {
                end += word.text.len() + 1;
                end > whole.len() - rest.len()
            };
            let word = words.iter().find(reaches_the_rest).unwrap_or(base);
            let advice = suggestion(word.text, parts.iter().flat_map(|part| part.names.clone()));
            let advice = advice.unwrap_or(format!("`stallscope events explain {FIRST}` lists the parts"));
            return Fault::at(&word.span, format!("`{}` is no request or response of this CPU; {advice}", word.text));
        };
        chosen.push(part);
        rest = after.trim_start_matches(['.', '_']);
    }
    let has = |kind| chosen.iter().any(|part| part.kind == kind);
    let has_details = has(PartKind::Supplier) || has(PartKind::Snoop);
    if has(PartKind::Response) && has_details {
        return Fault::at(
            &base.span,
            "a whole response, such as ANY_RESPONSE, takes no supplier or snoop result beside it",
        );
    } else if has(PartKind::Snoop) && !has(PartKind::Supplier) {
        return Fault::at(&base.span, "a snoop result counts nothing without a supplier, such as L3_HIT");
    }
    let defaults = [
        (!has(PartKind::Request), "ANY_REQUEST"),
        (!has(PartKind::Response) && !has_details, "ANY_RESPONSE"),
        (has(PartKind::Supplier) && !has(PartKind::Snoop), "SNP_ANY"),
    ];
    let mut bits = chosen.iter().fold(0, |bits, part| bits | part.bits);
    for (_, name) in defaults.into_iter().filter(|(is_missing, _)| *is_missing) {
        match parts.iter().find(|part| part.names.iter().any(|known| known == name)) {
            Some(part) => bits |= part.bits,
            None => return Fault::at(&base.span, "name the request too, as in OCR.DEMAND_DATA_RD.L3_MISS"),
        }
    }
    Ok(bits)
}

/// The fewest parts that make up a filter, and the bits that none of them explains.
pub(crate) fn take_apart(parts: &[Part], filter: u64) -> (Vec<&Part>, u64) {
    let mut within = Vec::from_iter(parts.iter().filter(|part| part.bits & !filter == 0));
    within.sort_by_key(|part| std::cmp::Reverse(part.bits.count_ones()));
    let mut rest = filter;
    within.retain(|part| {
        let adds_bits = rest & part.bits != 0;
        rest &= !part.bits;
        adds_bits
    });
    within.sort_by_key(|part| part.bits.trailing_zeros());
    (within, rest)
}
