//! The parts of a request, with refusals that are JSON like every other.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Kind, Result};

const BODY_PATIENCE: Duration = Duration::from_secs(30);

pub struct Path<T>(pub T);

pub struct Query<T>(pub T);

/// As it came, whatever its `Content-Type`: `curl -d` names the wrong one.
pub struct Body(pub Bytes);

impl<T: DeserializeOwned + Send, S: Sync + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = extract::Path::from_request_parts(parts, state).await;
        Ok(Self(path.map_err(|error| Kind::Malformed.because(error.body_text()))?.0))
    }
}

impl<T: DeserializeOwned, S: Sync + Send> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = extract::Query::try_from_uri(&parts.uri);
        Ok(Self(query.map_err(|error| Kind::Malformed.because(error.body_text()))?.0))
    }
}

impl<S: Sync + Send> FromRequest<S> for Body {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let read = tokio::time::timeout(BODY_PATIENCE, Bytes::from_request(request, state)).await;
        let read = read.map_err(|_| Kind::TooSlow.because("the body did not arrive in time"))?;
        read.map(Self).map_err(|error| match error.status() {
            StatusCode::PAYLOAD_TOO_LARGE => {
                Kind::TooLarge.because("the body is larger than the server's `--max-body`")
            }
            _ => Kind::Malformed.because(error.body_text()),
        })
    }
}

impl Body {
    /// An empty body is an empty object.
    pub fn value(&self) -> Result<Value> {
        if self.0.trim_ascii().is_empty() {
            return Ok(Map::new().into());
        }
        piflow_core::json::parse(&self.0)
            .map_err(|error| Kind::Malformed.because(format!("the body is not JSON: {error}")))
    }

    /// For a body that has to be an object.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        let object = Some(self.value()?).filter(Value::is_object);
        let object =
            object.ok_or_else(|| Kind::Invalid.because("the body is not a JSON object"))?;
        serde_json::from_value(object)
            .map_err(|error| Kind::Invalid.because(format!("in the body: {error}")))
    }
}
