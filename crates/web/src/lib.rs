//! Internal to stallscope: the one HTTP client, for downloads and collectors that the user named.
#![forbid(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};
pub use ureq::{Agent, Error};

/// `patience` is for a whole request.
pub fn agent(patience: Duration) -> Agent {
    #[expect(deprecated, reason = "the post-quantum provider takes minutes to build")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(crypto);
    let config = Agent::config_builder().tls_config(tls.build()).timeout_connect(Some(Duration::from_secs(20)));
    config.timeout_global(Some(patience)).build().new_agent()
}
