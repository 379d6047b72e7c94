//! OpenTelemetry's standard variables. They are the operator's word, so they count before the program's settings.

use opentelemetry_sdk::trace::Sampler;

use super::sampler::Rationed;

/// An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(format!("OTEL_{name}")).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(super) fn is_disabled() -> bool {
    variable("SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// Whether the SDK finds a name of the service in them.
pub(super) fn names_service() -> bool {
    let is_name = |pair: &str| pair.split_once('=').is_some_and(|(key, _)| key.trim() == "service.name");
    variable("SERVICE_NAME").is_some()
        || variable("RESOURCE_ATTRIBUTES").is_some_and(|list| list.split(',').any(is_name))
}

/// The whole URL for traces. One that is meant for gRPC is of no use to us.
pub(super) fn endpoint() -> Option<String> {
    let protocol = variable("EXPORTER_OTLP_TRACES_PROTOCOL").or_else(|| variable("EXPORTER_OTLP_PROTOCOL"));
    let under_base = || Some(format!("{}/v1/traces", variable("EXPORTER_OTLP_ENDPOINT")?.trim_end_matches('/')));
    let url = variable("EXPORTER_OTLP_TRACES_ENDPOINT").or_else(under_base);
    url.filter(|_| !protocol.is_some_and(|it| it.eq_ignore_ascii_case("grpc")))
}

/// Returns the sampler of requests that begin here, and whether the others follow their caller.
pub(super) fn sampler(share: f64, per_second: f64) -> (Rationed, bool) {
    let name = variable("TRACES_SAMPLER").unwrap_or_default().to_lowercase();
    let (rule, follows) = name.strip_prefix("parentbased_").map_or((&*name, false), |rule| (rule, true));
    let ratio = variable("TRACES_SAMPLER_ARG").and_then(|it| it.parse().ok()).filter(|it| (0.0..=1.0).contains(it));
    let (share, follows) = match rule {
        "always_on" => (1.0, follows),
        "always_off" => (0.0, follows),
        "traceidratio" => (ratio.unwrap_or(1.0), follows),
        _ => (share, true),
    };
    (Rationed::new(share, per_second), follows)
}

/// With the SDK switched off, a request's identity still passes through to the next service.
pub(super) fn disabled_sampler() -> Sampler {
    Sampler::ParentBased(Box::new(Sampler::AlwaysOff))
}
