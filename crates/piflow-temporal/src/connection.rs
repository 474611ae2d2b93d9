//! Connecting to Temporal, by the variables that its own tools read.
//!
//! The SDK's loader for them is left out, because it brings a dependency under a copyleft licence.

use std::time::Duration;
use std::{env, fs};

use temporalio_client::{
    Client, ClientOptions, ClientTlsOptions, Connection, ConnectionOptions, RetryOptions,
    RpcOptions, TlsOptions,
};
use temporalio_common::data_converters::{
    DataConverter, DefaultFailureConverter, PayloadConverter,
};
use url::Url;

use crate::codec::Codec;
use crate::store::Store;
use crate::{Error, explain};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn open(address: &str, store: &Store) -> Result<Client, Error> {
    let failed = |cause| Error::Temporal { address: address.into(), cause };
    let api_key = variable("API_KEY");
    let tls = tls(api_key.is_some())?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    let url = Url::parse(&format!("{scheme}://{address}")).ok();
    let url = url.filter(|url| url.path() == "/" && url.username().is_empty());
    let options = ConnectionOptions::new(url.ok_or_else(|| failed("expected HOST:PORT".into()))?)
        .maybe_api_key(api_key)
        .maybe_tls_options(tls)
        .connect_timeout(CONNECT_TIMEOUT)
        .build();
    let connection = Connection::connect(options).await.map_err(|it| failed(root_cause(&it)))?;
    let converter = DataConverter::new(
        PayloadConverter::default(),
        DefaultFailureConverter::default(),
        Codec::new(store.clone()),
    );
    let namespace = variable("NAMESPACE").unwrap_or_else(|| "default".into());
    Client::new(connection, ClientOptions::new(namespace).data_converter(converter).build())
        .map_err(|it| failed(explain(&it)))
}

/// The errors around it only repeat it, in Rust's debug notation.
fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// For a call whose caller tries again itself, and has to stay responsive meanwhile.
pub fn within(timeout: Duration) -> RpcOptions {
    RpcOptions::builder().timeout(timeout).retry_options(RetryOptions::no_retries()).build()
}

/// A key or any TLS setting turns TLS on, unless `TEMPORAL_TLS` turns it off.
fn tls(has_api_key: bool) -> Result<Option<TlsOptions>, Error> {
    let is_chosen = variable("TLS").map(|value| match &*value.to_lowercase() {
        "1" | "true" => Ok(true),
        "0" | "false" => Ok(false),
        _ => Err(unusable("TLS", "expected `true` or `false`")),
    });
    let (authority, domain) = (pem("TLS_SERVER_CA_CERT")?, variable("TLS_SERVER_NAME"));
    let own = match (pem("TLS_CLIENT_CERT")?, pem("TLS_CLIENT_KEY")?) {
        (Some(cert), Some(key)) => {
            Some(ClientTlsOptions::builder().client_cert(cert).client_private_key(key).build())
        }
        (None, None) => None,
        _ => return Err(unusable("TLS_CLIENT_*", "a certificate and its key go together")),
    };
    let is_implied = has_api_key || authority.is_some() || domain.is_some() || own.is_some();
    Ok(is_chosen.transpose()?.unwrap_or(is_implied).then(|| {
        TlsOptions::builder()
            .maybe_server_root_ca_cert(authority)
            .maybe_domain(domain)
            .maybe_client_tls_options(own)
            .build()
    }))
}

fn pem(name: &str) -> Result<Option<Vec<u8>>, Error> {
    let by_path = format!("{name}_PATH");
    match (variable(&by_path), variable(&format!("{name}_DATA"))) {
        (Some(_), Some(_)) => Err(unusable(&by_path, "its `_DATA` form is set too")),
        (Some(path), None) => fs::read(path).map(Some).map_err(|it| unusable(&by_path, it)),
        (None, data) => Ok(data.map(String::into_bytes)),
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(format!("TEMPORAL_{name}")).ok().filter(|value| !value.is_empty())
}

fn unusable(name: &str, cause: impl ToString) -> Error {
    Error::Variable { name: format!("TEMPORAL_{name}"), cause: cause.to_string() }
}
