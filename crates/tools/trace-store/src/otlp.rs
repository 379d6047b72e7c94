//! One document of OTLP JSON, as rows. It also takes the spellings of plain protobuf JSON.

use std::borrow::Cow;
use std::fmt::Write;

use base64::Engine;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

const KINDS: [&str; 6] = ["unspecified", "internal", "server", "client", "producer", "consumer"];
const TIMES: [&str; 4] = ["cpu_ns", "self.cpu_ns", "off_cpu_ns", "suspended_ns"];
/// Past the year 2100, so that sums of times cannot overflow.
const LATEST_NS: i64 = 1 << 62;

#[derive(Deserialize)]
#[serde(expecting = "an object with resourceSpans")]
pub(crate) struct Document<'a> {
    #[serde(borrow, rename = "resourceSpans", alias = "resource_spans", alias = "batches")]
    pub resources: Option<Vec<ResourceSpans<'a>>>,
    /// A collector writes these to the same file.
    #[serde(rename = "resourceMetrics", alias = "resourceLogs")]
    pub other_signal: Option<IgnoredAny>,
    /// A report of ours has one.
    pub verdict: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub(crate) struct ResourceSpans<'a> {
    #[serde(borrow)]
    resource: Option<Attributed<'a>>,
    #[serde(borrow, rename = "scopeSpans", alias = "scope_spans", alias = "instrumentationLibrarySpans")]
    scopes: Option<Vec<Scope<'a>>>,
}

#[derive(Deserialize)]
struct Attributed<'a> {
    #[serde(borrow, alias = "values")]
    attributes: Option<Vec<Attribute<'a>>>,
}

#[derive(Deserialize)]
struct Scope<'a> {
    #[serde(borrow)]
    spans: Option<Vec<Span<'a>>>,
}

/// Numbers come bare or in quotes.
type Loose<'a> = Option<&'a RawValue>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Span<'a> {
    #[serde(borrow, alias = "trace_id")]
    trace_id: Loose<'a>,
    #[serde(borrow, alias = "span_id")]
    span_id: Loose<'a>,
    #[serde(borrow, alias = "parent_span_id")]
    parent_span_id: Loose<'a>,
    name: Option<String>,
    #[serde(borrow)]
    kind: Loose<'a>,
    #[serde(borrow, alias = "start_time_unix_nano")]
    start_time_unix_nano: Loose<'a>,
    #[serde(borrow, alias = "end_time_unix_nano")]
    end_time_unix_nano: Loose<'a>,
    #[serde(borrow)]
    attributes: Option<Vec<Attribute<'a>>>,
    #[serde(borrow)]
    status: Option<Status<'a>>,
}

#[derive(Deserialize)]
struct Status<'a> {
    #[serde(borrow)]
    code: Loose<'a>,
}

#[derive(Deserialize)]
struct Attribute<'a> {
    #[serde(borrow, default)]
    key: Cow<'a, str>,
    #[serde(borrow)]
    value: Option<Any<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Any<'a> {
    #[serde(
        borrow,
        alias = "string_value",
        alias = "bytesValue",
        alias = "bytes_value",
        alias = "boolValue",
        alias = "bool_value"
    )]
    string_value: Loose<'a>,
    #[serde(borrow, alias = "int_value", alias = "doubleValue", alias = "double_value")]
    int_value: Loose<'a>,
    #[serde(borrow, alias = "array_value")]
    array_value: Option<Array<'a>>,
    #[serde(borrow, alias = "kvlist_value")]
    kvlist_value: Option<Attributed<'a>>,
}

#[derive(Deserialize)]
struct Array<'a> {
    #[serde(borrow)]
    values: Option<Vec<Any<'a>>>,
}

/// The spans of one process.
#[derive(Debug, PartialEq)]
pub(crate) struct Batch {
    pub service: String,
    /// Like all attributes and counters here, a JSON object.
    pub resource: String,
    /// Or why each cannot be used.
    pub spans: Vec<Result<SpanRow, &'static str>>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct SpanRow {
    pub trace_id: [u8; 16],
    pub span_id: [u8; 8],
    pub parent_id: Option<[u8; 8]>,
    pub name: String,
    pub kind: &'static str,
    pub start_ns: i64,
    pub duration_ns: i64,
    pub is_error: bool,
    /// In the order of `TIMES`.
    pub times_ns: [Option<i64>; 4],
    pub counters: String,
    pub self_counters: String,
    pub attributes: String,
    /// Spans that its process dropped before this one.
    pub lost: i64,
}

impl ResourceSpans<'_> {
    pub fn batch(self) -> Batch {
        let attributes = self.resource.and_then(|it| it.attributes).unwrap_or_default();
        let service =
            attributes.iter().find(|it| it.key == "service.name").and_then(|it| it.value.as_ref()?.string_value);
        let service =
            service.and_then(|text| serde_json::from_str(text.get()).ok()).unwrap_or("unknown_service".into());
        let mut sorted = Vec::from_iter(&attributes);
        sorted.sort_by_key(|attribute| &attribute.key);
        let spans = self.scopes.into_iter().flatten().flat_map(|scope| scope.spans).flatten().map(Span::row);
        Batch { service, resource: object(sorted.into_iter().map(|it| (&*it.key, &it.value))), spans: spans.collect() }
    }
}

impl Span<'_> {
    fn row(self) -> Result<SpanRow, &'static str> {
        let time = |raw| {
            integer(raw).filter(|time| (1..LATEST_NS).contains(time)).ok_or("no start or end in nanoseconds since 1970")
        };
        let (start_ns, end_ns) = (time(self.start_time_unix_nano)?, time(self.end_time_unix_nano)?);
        let all = self.attributes.unwrap_or_default();
        let ours = |prefix: &'static str| {
            all.iter()
                .filter_map(move |it| Some((it.key.strip_prefix("stallscope.")?.strip_prefix(prefix)?, &it.value)))
        };
        let figure = |name| {
            integer(ours(name).find(|(rest, _)| rest.is_empty())?.1.as_ref()?.int_value)
                .filter(|it| (0..LATEST_NS).contains(it))
        };
        let has_column = |key: &str| {
            key.strip_prefix("stallscope.")
                .is_some_and(|it| TIMES.contains(&it) || it.starts_with("counter.") || it.starts_with("self.counter."))
        };
        let is = |raw, number: usize, name: &str| {
            bare(raw).parse() == Ok(number as f64)
                || bare(raw).rsplit('_').next().is_some_and(|it| it.eq_ignore_ascii_case(name))
        };
        let parent = Some(self.parent_span_id).filter(|&parent| !bare(parent).is_empty());
        Ok(SpanRow {
            trace_id: id(self.trace_id).filter(|id| *id != [0; 16]).ok_or("no trace ID of 32 hex digits")?,
            span_id: id(self.span_id).filter(|id| *id != [0; 8]).ok_or("no span ID of 16 hex digits")?,
            parent_id: parent
                .map(|it| id(it).ok_or("a parent ID that is not 16 hex digits"))
                .transpose()?
                .filter(|id| *id != [0; 8]),
            name: self.name.unwrap_or_default(),
            kind: KINDS[(0..KINDS.len()).find(|&kind| is(self.kind, kind, KINDS[kind])).unwrap_or(0)],
            start_ns,
            duration_ns: Some(end_ns - start_ns).filter(|&duration| duration >= 0).ok_or("an end before its start")?,
            is_error: self.status.is_some_and(|status| is(status.code, 2, "error")),
            times_ns: TIMES.map(figure),
            counters: object(ours("counter.")),
            self_counters: object(ours("self.counter.")),
            attributes: object(all.iter().filter(|it| !has_column(&it.key)).map(|it| (&*it.key, &it.value))),
            lost: figure("lost_spans").unwrap_or(0),
        })
    }
}

fn bare(raw: Loose<'_>) -> &str {
    raw.map_or("", |raw| raw.get().trim_matches('"'))
}

/// A tool that has only floats writes large numbers with an exponent.
fn integer(raw: Loose) -> Option<i64> {
    bare(raw).parse().ok().or_else(|| bare(raw).parse::<f64>().ok().filter(|it| it.is_finite()).map(|it| it as i64))
}

fn id<const N: usize>(raw: Loose) -> Option<[u8; N]> {
    let mut id = [0; N];
    let unescaped = || serde_json::from_str::<String>(raw?.get()).ok();
    let from_base64 = || base64::prelude::BASE64_STANDARD.decode(unescaped()?).ok()?.try_into().ok();
    hex::decode_to_slice(bare(raw), &mut id).ok().map(|()| id).or_else(from_base64)
}

fn object<'a>(pairs: impl Iterator<Item = (&'a str, &'a Option<Any<'a>>)>) -> String {
    let mut out = String::from("{");
    for (key, value) in pairs {
        let _ = write!(
            out,
            "{}{}:{}",
            if out.len() > 1 { "," } else { "" },
            serde_json::Value::from(key),
            value.as_ref().map_or("null".into(), Any::json)
        );
    }
    out + "}"
}

impl Any<'_> {
    fn json(&self) -> Cow<'_, str> {
        match self {
            Self { string_value: Some(raw), .. } => raw.get().into(),
            Self { int_value: raw @ Some(_), .. } if serde_json::from_str::<f64>(bare(*raw)).is_ok() => {
                bare(*raw).into()
            }
            Self { int_value: Some(raw), .. } => raw.get().into(),
            Self { array_value: Some(array), .. } => {
                format!("[{}]", Vec::from_iter(array.values.iter().flatten().map(Self::json)).join(",")).into()
            }
            Self { kvlist_value: Some(list), .. } => {
                object(list.attributes.iter().flatten().map(|it| (&*it.key, &it.value))).into()
            }
            _ => "null".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn read(document: &Value) -> Batch {
        serde_json::from_str::<Document>(&document.to_string()).unwrap().resources.unwrap().remove(0).batch()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn both_spellings_agree_and_attributes_read_back(trace in 1..u128::MAX, span in 1..u64::MAX, start in 1..1i64 << 61, key in ".*", text in ".*", number: i64) {
            let (trace, span) = (trace.to_be_bytes(), span.to_be_bytes());
            let otlp = read(&json!({"resourceSpans": [{"scopeSpans": [{"spans": [{
                "traceId": hex::encode_upper(trace), "spanId": hex::encode(span), "parentSpanId": "", "kind": 2, "status": {"code": 2},
                "startTimeUnixNano": start.to_string(), "endTimeUnixNano": (start + 5).to_string(),
                "attributes": [{"key": key, "value": {"arrayValue": {"values": [{"stringValue": text}, {"intValue": number.to_string()}, {}]}}}],
            }]}]}]}));
            let base64 = |bytes: &[u8]| base64::prelude::BASE64_STANDARD.encode(bytes);
            let protobuf = read(&json!({"resource_spans": [{"resource": {}, "scope_spans": [{"spans": [{
                "trace_id": base64(&trace), "span_id": base64(&span), "kind": "SPAN_KIND_SERVER", "status": {"code": "STATUS_CODE_ERROR"},
                "start_time_unix_nano": start, "end_time_unix_nano": start + 5,
                "attributes": [{"key": key, "value": {"array_value": {"values": [{"string_value": text}, {"int_value": number}, {}]}}}],
            }]}]}]}));
            prop_assert_eq!(&otlp, &protobuf);
            let row = otlp.spans[0].as_ref().unwrap();
            prop_assert_eq!((row.trace_id, row.kind, row.duration_ns, row.is_error), (trace, "server", 5, true));
            prop_assert_eq!(serde_json::from_str::<Value>(&row.attributes).unwrap(), json!({key: [text, number, null]}));
        }
    }
}
