//! Posts a notification to a webhook channel.

use std::time::Duration;

use piflow_core::plan::Channel;
use serde_json::Value;

use crate::secrets::Secrets;
use crate::variables::{self, Syntax};
use crate::{http, runtime};

const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Posts `body` as JSON, with secrets masked. It tries once: a request that timed out may have
/// arrived.
pub fn send(channel: &Channel, body: &Value, secrets: &Secrets) -> Result<(), String> {
    post(channel, body, secrets).map_err(|reason| secrets.mask(&reason).into_owned())
}

fn post(channel: &Channel, body: &Value, secrets: &Secrets) -> Result<(), String> {
    let expand = |text: &str| {
        let look_up = &mut |name: &str| variables::from_environment(name, secrets);
        variables::expand(text, Syntax::BracedOrBare, look_up).map_err(|unset| unset.to_string())
    };
    let url = http::parse_url(&expand(&channel.url)?)?;
    let headers = channel.headers.iter().map(|(name, value)| Ok((name.clone(), expand(value)?)));
    let headers = http::headers(headers.collect::<Result<_, String>>()?)?;
    let mut body = body.clone();
    secrets.mask_value(&mut body);

    let origin = http::origin(&url);
    let request = http::client(&url)?.post(url).headers(headers).json(&body).timeout(TIME_LIMIT);
    match runtime::block_on(async { request.send().await }) {
        Ok(response) if response.status().is_success() => Ok(()),
        Ok(response) => Err(format!("{origin} answered {}", response.status())),
        Err(error) => Err(format!("cannot post to {origin}: {}", http::cause(&error))),
    }
}
