//! Requests to addresses that users configure. A path, a query or a header may be a credential,
//! so no message here repeats one.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, StatusCode, Url};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Shorter than common servers keep an idle connection. A request that races with the server's
/// close has an unknown outcome.
const IDLE_LIMIT: Duration = Duration::from_secs(1);
const MAX_REDIRECTS: usize = 5;

pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("`url` is not a URL: {error}"))?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        _ => Err("`url` must start with http:// or https://".into()),
    }
}

/// The part of `url` that is safe to show.
pub(crate) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

pub(crate) fn headers(pairs: Vec<(String, String)>) -> Result<HeaderMap, String> {
    let header = |(name, value): (String, String)| {
        let mut value = HeaderValue::from_str(value.trim())
            .map_err(|_| format!("the header {name:?} holds a line break or control character"))?;
        value.set_sensitive(true);
        let name =
            HeaderName::try_from(&name).map_err(|_| format!("{name:?} is no header name"))?;
        Ok((name, value))
    };
    pairs.into_iter().map(header).collect()
}

pub(crate) fn client(url: &Url) -> Result<Client, String> {
    build(builder(url))
}

pub(crate) fn builder(url: &Url) -> ClientBuilder {
    let mut builder = Client::builder()
        .user_agent(concat!("piflow/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_LIMIT)
        .pool_idle_timeout(IDLE_LIMIT)
        .redirect(same_origin_redirects());
    if is_loopback(url) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Reading the system's certificates takes longer than many local calls.
            builder = builder.tls_certs_only([]);
        }
    }
    builder
}

pub(crate) fn build(builder: ClientBuilder) -> Result<Client, String> {
    builder.build().map_err(|error| format!("cannot set up HTTP: {}", cause(&error)))
}

/// Why a request failed, without the URL that the error's own message holds.
pub(crate) fn cause(error: &reqwest::Error) -> String {
    if error.is_timeout() {
        return "it timed out".into();
    }
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.last().map_or_else(|| "the request failed".into(), ToString::to_string)
}

/// `Retry-After` is seconds or a date. OpenAI adds a header in milliseconds.
pub(crate) fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name, unit: f64| {
        Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok()
    };
    let date = || {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        let then = parser.parse_timestamp(header("retry-after")?).ok()?;
        Some(then.duration_since(now).try_into().unwrap_or_default())
    };
    number("retry-after-ms", 1e-3).or_else(|| number("retry-after", 1.0)).or_else(date)
}

/// Another origin must not get the headers, and other statuses would drop the body.
fn same_origin_redirects() -> Policy {
    Policy::custom(|attempt| {
        let keeps_body = [StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT]
            .contains(&attempt.status());
        let visited = attempt.previous();
        let stays = visited.iter().all(|url| url.origin() == attempt.url().origin());
        if keeps_body && stays && visited.len() <= MAX_REDIRECTS {
            attempt.follow()
        } else {
            attempt.stop()
        }
    })
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_in_each_of_its_forms() {
        let now = "2027-03-01T10:00:00Z".parse().unwrap();
        for (name, value, millis) in [
            ("retry-after", "9", Some(9000)),
            ("retry-after-ms", "250", Some(250)),
            ("retry-after", "Mon, 01 Mar 2027 10:00:30 GMT", Some(30_000)),
            ("retry-after", "Mon, 01 Mar 2027 09:00:00 GMT", Some(0)),
            ("retry-after", "-1", None),
            ("retry-after", "soon", None),
        ] {
            let headers = headers(vec![(name.into(), value.into())]).unwrap();
            assert_eq!(retry_after(&headers, now), millis.map(Duration::from_millis), "{value}");
        }
    }
}
