//! The standard `OTEL_*` variables. An empty one counts as unset.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::spans::Context;
use crate::http;

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_LAST_WAIT: Duration = Duration::from_secs(2);
const DEFAULT_INTERVAL: Duration = Duration::from_secs(5);
const DEFAULT_BATCH_SIZE: usize = 512;
/// What a timeout of 0, which means none, comes to.
const ENDLESS: Duration = Duration::from_millis(i32::MAX as u64);

pub(super) struct Config {
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub is_gzipped: bool,
    /// For one batch, with its retries.
    pub timeout: Duration,
    /// How long the end of the process may wait for the collector.
    pub last_wait: Duration,
    pub interval: Duration,
    pub batch_size: usize,
    /// PEM, like the next.
    pub trusted: Option<Vec<u8>>,
    /// The client's key and certificate.
    pub identity: Option<Vec<u8>>,
    pub resource: indexmap::IndexMap<String, String>,
    pub sampler: Sampler,
    /// The span that started this process.
    pub parent: Option<Context>,
}

#[derive(Clone, Copy)]
pub(super) struct Sampler {
    pub follows_parent: bool,
    /// The share of traces to keep.
    pub ratio: f64,
}

/// No message repeats its value, which may be a credential.
struct Variable {
    name: String,
    value: String,
}

impl Config {
    /// Absent unless traces are asked for.
    pub fn from_environment() -> Option<Result<Self, String>> {
        let is_wanted = match variable("OTEL_TRACES_EXPORTER") {
            Some(names) => names.word().split(',').any(|name| name.trim() == "otlp"),
            None => option("ENDPOINT").is_some(),
        };
        let is_disabled = variable("OTEL_SDK_DISABLED").is_some_and(|it| it.word() == "true");
        (is_wanted && !is_disabled).then(Self::read)
    }

    fn read() -> Result<Self, String> {
        // A collector takes both encodings of OTLP/HTTP on one port.
        if let Some(protocol) = option("PROTOCOL")
            && !["http/protobuf", "http/json"].contains(&&*protocol.word())
        {
            return Err(protocol.must_be("`http/protobuf`, whose usual port is 4318"));
        }
        let is_gzipped = option("COMPRESSION").map(|it| match &*it.word() {
            "gzip" => Ok(true),
            "none" => Ok(false),
            _ => Err(it.must_be("`gzip` or `none`")),
        });
        let millis = |it: Option<Variable>| it.map(|it| it.millis()).transpose();
        let timeout = millis(option("TIMEOUT"))?.map(|it| if it.is_zero() { ENDLESS } else { it });
        let interval = millis(variable("OTEL_BSP_SCHEDULE_DELAY"))?.unwrap_or(DEFAULT_INTERVAL);
        let batch_size = variable("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").map(|it| {
            it.value.parse().ok().filter(|size| *size > 0).ok_or(it.must_be("a number above 0"))
        });
        let file = |name| option(name).map(|it| it.file()).transpose();
        let identity = match (file("CLIENT_KEY")?, file("CLIENT_CERTIFICATE")?) {
            (None, None) => None,
            (key, certificate) => {
                Some([key, certificate].map(Option::unwrap_or_default).join(&b'\n'))
            }
        };
        Ok(Self {
            url: url()?,
            headers: option("HEADERS").map_or(Ok(Vec::new()), |it| it.pairs())?,
            is_gzipped: is_gzipped.unwrap_or(Ok(false))?,
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
            last_wait: timeout.unwrap_or(DEFAULT_LAST_WAIT),
            interval: interval.max(Duration::from_millis(10)),
            batch_size: batch_size.unwrap_or(Ok(DEFAULT_BATCH_SIZE))?,
            trusted: file("CERTIFICATE")?,
            identity,
            resource: resource()?,
            sampler: sampler()?,
            parent: variable("TRACEPARENT").and_then(|it| Context::from_traceparent(&it.value)),
        })
    }
}

/// The address for traces is taken as it is; the general one is a base.
fn url() -> Result<Url, String> {
    let default = || Variable { name: String::new(), value: DEFAULT_ENDPOINT.into() };
    let endpoint = option("ENDPOINT").unwrap_or_else(default);
    let mut url = http::parse_url(&endpoint.value)
        .map_err(|_| endpoint.must_be("a URL that starts with http:// or https://"))?;
    if !endpoint.name.contains("TRACES") {
        url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
    }
    Ok(url)
}

fn resource() -> Result<indexmap::IndexMap<String, String>, String> {
    let own = [("service.name", "piflow"), ("service.version", env!("CARGO_PKG_VERSION"))];
    let given = variable("OTEL_RESOURCE_ATTRIBUTES").map_or(Ok(Vec::new()), |it| it.pairs())?;
    let name = variable("OTEL_SERVICE_NAME").map(|it| ("service.name".into(), it.value));
    Ok(own
        .map(|(key, value)| (key.into(), value.into()))
        .into_iter()
        .chain(given)
        .chain(name)
        .collect())
}

fn sampler() -> Result<Sampler, String> {
    let Some(chosen) = variable("OTEL_TRACES_SAMPLER") else {
        return Ok(Sampler { follows_parent: true, ratio: 1.0 });
    };
    let word = chosen.word();
    let for_roots = word.strip_prefix("parentbased_");
    let ratio = match (for_roots.unwrap_or(&word), variable("OTEL_TRACES_SAMPLER_ARG")) {
        ("always_on", _) | ("traceidratio", None) => 1.0,
        ("always_off", _) => 0.0,
        ("traceidratio", Some(share)) => (share.value.parse().ok())
            .filter(|ratio| (0.0..=1.0).contains(ratio))
            .ok_or_else(|| share.must_be("a number from 0 to 1"))?,
        _ => {
            return Err(chosen.must_be(
                "`always_on`, `always_off` or `traceidratio`, with or without `parentbased_`",
            ));
        }
    };
    Ok(Sampler { follows_parent: for_roots.is_some(), ratio })
}

fn variable(name: &str) -> Option<Variable> {
    let value = std::env::var(name).ok()?.trim().to_owned();
    (!value.is_empty()).then(|| Variable { name: name.into(), value })
}

/// An option of the exporter, for traces or else for all signals.
fn option(name: &str) -> Option<Variable> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

impl Variable {
    fn word(&self) -> String {
        self.value.to_ascii_lowercase()
    }

    fn must_be(&self, what: &str) -> String {
        format!("{} must be {what}", self.name)
    }

    fn millis(&self) -> Result<Duration, String> {
        let millis: u32 = self.value.parse().map_err(|_| self.must_be("in milliseconds"))?;
        Ok(Duration::from_millis(millis.into()))
    }

    fn file(&self) -> Result<Vec<u8>, String> {
        std::fs::read(&self.value).map_err(|error| self.must_be(&format!("a file: {error}")))
    }

    fn pairs(&self) -> Result<Vec<(String, String)>, String> {
        let decode = |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into());
        let pair = |text: &str| {
            let (key, value) = text.split_once('=')?;
            Some((decode(key)?, decode(value)?))
        };
        let members = self.value.split(',').filter(|member| !member.trim().is_empty());
        members
            .map(pair)
            .collect::<Option<_>>()
            .ok_or_else(|| self.must_be("`key=value,key=value`"))
    }
}
