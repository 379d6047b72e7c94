//! The two ways out: a file, and a collector.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{WithExportConfig, WithHttpConfig};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use prost::Message;
use stallscope_http::{Client, Limits};

use super::queue::Tally;
use crate::Error;

const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_REPLY: u64 = 1 << 20;

#[derive(Debug)]
pub(super) struct ToFile {
    file: File,
    resource: ResourceAttributesWithSchema,
}

impl ToFile {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let opened = File::options().create(true).append(true).open(path);
        let file = opened.map_err(|error| Error::of(format!("cannot write {}: {error}", path.display())))?;
        Ok(Self { file, resource: Default::default() })
    }
}

impl SpanExporter for ToFile {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let request =
            ExportTraceServiceRequest { resource_spans: group_spans_by_resource_and_scope(batch, &self.resource) };
        // In one write, so that several processes can share a file.
        let written = serde_json::to_string(&request).map(|line| (&self.file).write_all((line + "\n").as_bytes()));
        written.map_err(Into::into).flatten().map_err(|error| OTelSdkError::InternalFailure(error.to_string()))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.resource = resource.into();
    }
}

pub(super) fn to_collector(url: &str, tally: Arc<Tally>) -> Result<impl SpanExporter + use<>, Error> {
    if !url.starts_with("http://") && !url.starts_with("https://") {
        return Err(Error::of(format!("`{url}` is not a collector's URL, such as http://localhost:4318")));
    }
    let given = format!("{}/v1/traces", url.trim_end_matches('/').trim_end_matches("/v1/traces"));
    let endpoint = super::environment::endpoint().unwrap_or(given);
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().with_endpoint(endpoint);
    exporter
        .with_http_client(Blocking(Client::new(Limits { whole: Some(PATIENCE), silence: None }), tally))
        .build()
        .map_err(Error::of)
}

/// It blocks only the thread that sends, and spares the program an async runtime.
#[derive(Debug)]
struct Blocking(Client, Arc<Tally>);

#[async_trait::async_trait]
impl HttpClient for Blocking {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (head, mut body) = self.0.send(request.map(Vec::from))?.into_parts();
        let reply = body.with_config().limit(LONGEST_REPLY).read_to_vec()?;
        let partial = ExportTraceServiceResponse::decode(&*reply).ok().and_then(|it| it.partial_success);
        self.1.reject(partial.filter(|_| head.status.is_success()).map_or(0, |it| it.rejected_spans.max(0) as u64));
        Ok(Response::from_parts(head, reply.into()))
    }
}
