//! An error as HTTP.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::{Error, Kind};

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let soon = Some((header::RETRY_AFTER, "1"));
        let (status, advice) = match self.kind {
            Kind::Malformed => (StatusCode::BAD_REQUEST, None),
            Kind::Unauthorized => {
                (StatusCode::UNAUTHORIZED, Some((header::WWW_AUTHENTICATE, "Bearer")))
            }
            Kind::NotFound => (StatusCode::NOT_FOUND, None),
            Kind::WrongMethod => (StatusCode::METHOD_NOT_ALLOWED, None),
            Kind::TooSlow => (StatusCode::REQUEST_TIMEOUT, None),
            Kind::Conflict => (StatusCode::CONFLICT, None),
            Kind::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, None),
            Kind::Invalid => (StatusCode::UNPROCESSABLE_ENTITY, None),
            Kind::RateLimited | Kind::QueueFull => (StatusCode::TOO_MANY_REQUESTS, soon),
            Kind::Stopping => (StatusCode::SERVICE_UNAVAILABLE, soon),
            Kind::Internal => (StatusCode::INTERNAL_SERVER_ERROR, None),
        };
        let mut response = (status, Json(self)).into_response();
        let advice = advice.map(|(name, value)| (name, HeaderValue::from_static(value)));
        response.headers_mut().extend(advice);
        response
    }
}
