//! Internal to stallscope: the one HTTP client, for downloads and collectors that the user named.
#![forbid(unsafe_code)]

mod proxy;

use std::sync::Arc;
use std::time::Duration;

use ureq::http::{Request, Response};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, AsSendBody, Proxy};
pub use ureq::{Body, Error};

const LONGEST_CONNECTING: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// For a whole request.
    pub whole: Option<Duration>,
    /// For each wait for the server.
    pub silence: Option<Duration>,
}

#[derive(Debug)]
pub struct Client(Agent);

impl Client {
    pub fn new(limits: Limits) -> Self {
        #[expect(deprecated, reason = "the post-quantum provider takes minutes to build")]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let tls =
            TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(crypto);
        let connecting = limits.silence.map_or(LONGEST_CONNECTING, |silence| silence.min(LONGEST_CONNECTING));
        let config = Agent::config_builder().tls_config(tls.build()).timeout_connect(Some(connecting));
        Self(config.timeout_global(limits.whole).timeout_per_read(limits.silence).proxy(None).build().new_agent())
    }

    /// A status of 400 or more is an error.
    pub fn get(&self, url: &str) -> Result<Response<Body>, Error> {
        let reply = self.send(Request::get(url).body(())?)?;
        if reply.status().as_u16() < 400 { Ok(reply) } else { Err(Error::StatusCode(reply.status().as_u16())) }
    }

    /// Any status is an answer.
    pub fn send(&self, request: Request<impl AsSendBody>) -> Result<Response<Body>, Error> {
        let (scheme, host) = (request.uri().scheme_str().unwrap_or_default(), request.uri().host().unwrap_or_default());
        let port = request.uri().port_u16().unwrap_or(if scheme == "https" { 443 } else { 80 });
        let proxy = proxy::for_server(scheme, host, port, |name| std::env::var(name).ok())
            .map(|url| Proxy::new(&url))
            .transpose()?;
        self.0.run(self.0.configure_request(request).proxy(proxy).http_status_as_error(false).build())
    }
}
