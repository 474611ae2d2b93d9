//! What a request has to pass before a route sees it.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderMap, HeaderValue, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use piflow_engine::sync::lock;

use super::Token;
use crate::{Kind, Result};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub body_bytes: usize,
    /// Of authenticated requests, so that strangers cannot use it up. A second's worth may come at
    /// once.
    pub requests_per_second: u32,
}

pub struct Guard {
    token: Token,
    limits: Limits,
    allowance: Mutex<Allowance>,
}

struct Allowance {
    requests: f64,
    at: Instant,
}

impl Limits {
    pub const DEFAULT: Self = Self { body_bytes: 1 << 20, requests_per_second: 2_000 };
}

impl Guard {
    pub fn new(token: Token, limits: Limits) -> Arc<Self> {
        let allowance =
            Allowance { requests: limits.requests_per_second.into(), at: Instant::now() };
        Arc::new(Self { token, limits, allowance: Mutex::new(allowance) })
    }

    /// The whole app. Every request needs the token, also one for no route, unless `open` has a
    /// route for it.
    pub fn app(self: &Arc<Self>, guarded: Router, open: Router) -> Router {
        let wrong_method = async || Kind::WrongMethod.because("this route takes another method");
        let guarded = guarded
            .fallback(async || Kind::NotFound.because("no such route; /openapi.json lists them"))
            .method_not_allowed_fallback(wrong_method)
            .layer(middleware::from_fn_with_state(self.clone(), admit));
        (open.method_not_allowed_fallback(wrong_method).merge(guarded))
            .layer(DefaultBodyLimit::max(self.limits.body_bytes))
            .layer(middleware::map_response(keep_inert))
    }

    pub fn check_token(&self, headers: &HeaderMap) -> Result<()> {
        if self.token.is_in(headers) {
            return Ok(());
        }
        Err(Kind::Unauthorized.because("send the server's token as `Authorization: Bearer TOKEN`"))
    }

    pub fn check_rate(&self) -> Result<()> {
        let rate = f64::from(self.limits.requests_per_second);
        let mut allowance = lock(&self.allowance);
        let now = Instant::now();
        let left = rate.min(allowance.requests + (now - allowance.at).as_secs_f64() * rate);
        if left < 1.0 {
            return Err(Kind::RateLimited.because(format!("the limit is {rate} requests a second")));
        }
        *allowance = Allowance { requests: left - 1.0, at: now };
        Ok(())
    }
}

async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    match guard.check_token(request.headers()).and_then(|()| guard.check_rate()) {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    }
}

/// Answers hold agents' text, which no browser is to take for a page and no proxy is to keep.
async fn keep_inert(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}
