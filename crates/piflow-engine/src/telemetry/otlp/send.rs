//! Posts batches of spans, and tries again where OTLP says to.

use std::io::Write;
use std::time::Duration;

use flate2::write::GzEncoder;
use piflow_core::text::shorten;
use prost::Message;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue};
use reqwest::{Certificate, Client, Identity, Response, Url};
use tokio::sync::watch;

use super::config::Config;
use super::proto::{
    ExportRequest, ExportResponse, KeyValue, Resource, ResourceSpans, Scope, ScopeSpans, Span,
};
use crate::http;

pub(super) const TOO_SLOW: &str = "the collector did not take them in time";
/// The release of the semantic conventions that the spans follow.
const SCHEMA: &str = "https://opentelemetry.io/schemas/1.41.0";
const RETRIED_STATUSES: [u16; 4] = [429, 502, 503, 504];
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

pub(super) struct Sender {
    client: Client,
    url: Url,
    is_gzipped: bool,
    timeout: Duration,
    resource: Resource,
}

impl Sender {
    pub fn new(config: &Config) -> Result<Self, String> {
        let mut headers = http::headers(config.headers.clone())?;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        if config.is_gzipped {
            headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let mut builder = http::builder(&config.url).default_headers(headers);
        if let Some(pem) = &config.trusted {
            let trusted = Certificate::from_pem_bundle(pem).ok().filter(|all| !all.is_empty());
            builder = builder.tls_certs_only(trusted.ok_or("the certificate file is not PEM")?);
        }
        if let Some(pem) = &config.identity {
            let unfit = "the client's key and certificate must both be given, as PEM";
            builder = builder.identity(Identity::from_pem(pem).map_err(|_| unfit)?);
        }
        let attributes = config.resource.iter().map(|(key, it)| KeyValue::new(key, it.as_str()));
        Ok(Self {
            client: http::build(builder)?,
            url: config.url.clone(),
            is_gzipped: config.is_gzipped,
            timeout: config.timeout,
            resource: Resource { attributes: attributes.collect() },
        })
    }

    /// Once the process is `closing`, a collector that cannot be reached is not waited for.
    pub async fn send(
        &self,
        spans: Vec<Span>,
        closing: &watch::Receiver<bool>,
    ) -> Result<(), String> {
        let (body, mut problem) = (self.encode(spans), TOO_SLOW.to_owned());
        let tries = async {
            let mut backoff = FIRST_BACKOFF;
            loop {
                let jittered = backoff.mul_f64(0.5 + fastrand::f64() / 2.0);
                backoff = LONGEST_BACKOFF.min(backoff * 2);
                match self.client.post(self.url.clone()).body(body.clone()).send().await {
                    Ok(response) if response.status().is_success() => {
                        return check_acceptance(response).await;
                    }
                    Ok(response) => {
                        problem = format!("the collector answered {}", response.status());
                        if !RETRIED_STATUSES.contains(&response.status().as_u16()) {
                            return Err(problem.clone());
                        }
                        let asked = http::retry_after(response.headers(), jiff::Timestamp::now());
                        tokio::time::sleep(jittered.max(asked.unwrap_or_default())).await;
                    }
                    Err(error) => {
                        problem = http::cause(&error);
                        let mut closing = closing.clone();
                        if *closing.borrow() {
                            return Err(problem.clone());
                        }
                        tokio::time::timeout(jittered, closing.wait_for(|it| *it)).await.ok();
                    }
                }
            }
        };
        let sent = tokio::time::timeout(self.timeout, tries).await;
        sent.unwrap_or(Err(problem))
    }

    fn encode(&self, spans: Vec<Span>) -> Vec<u8> {
        let scope = Scope { name: "piflow".into(), version: env!("CARGO_PKG_VERSION").into() };
        let scope_spans = vec![ScopeSpans { scope, spans, schema_url: SCHEMA.into() }];
        let resource_spans = vec![ResourceSpans { resource: self.resource.clone(), scope_spans }];
        let plain = ExportRequest { resource_spans }.encode_to_vec();
        if !self.is_gzipped {
            return plain;
        }
        let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::default());
        gzip.write_all(&plain).and_then(|()| gzip.finish()).expect("bug: memory refused a write")
    }
}

/// A collector can answer 200 and still turn spans down.
async fn check_acceptance(mut response: Response) -> Result<(), String> {
    // A longer answer is none of OTLP's.
    let start = response.chunk().await.ok().flatten().unwrap_or_default();
    let partial = ExportResponse::decode(start).ok().and_then(|it| it.partial_success);
    match partial.filter(|partial| partial.rejected_spans > 0) {
        Some(it) => {
            Err(format!("the collector rejected some: {}", shorten(&it.error_message, 300)))
        }
        None => Ok(()),
    }
}
