//! `POST /webhooks/<path>`. It takes a signature or the token, as the flow says, and never neither.

use axum::extract::{FromRequest, Request, State};
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use piflow_core::plan::Trigger;
use piflow_engine::clock;
use piflow_engine::telegram::setting;
use serde_json::json;

use super::start::{Api, delivery_id};
use super::{Body, Path};
use crate::queue::{Origin, order};
use crate::triggers::signature;
use crate::{Kind, Result, blocking};

/// The first is covered by its signature, so no other header may take its place.
const DELIVERY_HEADERS: [&str; 3] = ["webhook-id", "x-github-delivery", "idempotency-key"];

pub fn routes(api: Api) -> Router {
    Router::new().route("/webhooks/{*path}", any(deliver)).with_state(api)
}

async fn deliver(
    State(api): State<Api>,
    path: Result<Path<String>>,
    request: Request,
) -> Result<Response> {
    let (headers, is_post) = (request.headers().clone(), request.method() == Method::POST);
    let wanted = path.map(|Path(path)| path.trim_matches('/').to_owned()).unwrap_or_default();
    let hook = api.queue.catalog.current().active().find_map(|(plan, flow)| match &flow.trigger {
        Trigger::Webhook { path, secret_env } if *path == wanted => {
            Some((plan.clone(), secret_env.clone()))
        }
        _ => None,
    });
    let secret_env = hook.as_ref().and_then(|(_, name)| name.clone()).filter(|_| is_post);
    if secret_env.is_none() {
        api.guard.check_token(&headers)?;
    }
    if !is_post {
        let refusal = Kind::WrongMethod.because("a webhook takes POST");
        return Ok(([(axum::http::header::ALLOW, "POST")], refusal).into_response());
    }
    let (plan, _) =
        hook.ok_or_else(|| Kind::NotFound.because("no flow has this `webhook_path`"))?;
    let body = Body::from_request(request, &()).await?;
    if let Some(name) = secret_env {
        let secret = setting(&name).ok_or("the server has no secret for this webhook");
        let verified =
            secret.and_then(|it| signature::verify(&it, &headers, &body.0, clock::now()));
        verified.map_err(|why| Kind::Unauthorized.because(why))?;
    }
    api.guard.check_rate()?;
    // GitHub sends this when a hook is set up, and nothing has happened that a flow should act on.
    if headers.get("x-github-event").is_some_and(|event| event == "ping") {
        return Ok(Json(json!({"status": "pong"})).into_response());
    }
    let (id, payload, queue) =
        (delivery_id(&headers, &DELIVERY_HEADERS)?, without_form(body).value()?, api.queue.clone());
    let accepted = blocking(move || {
        let delivery = id.map(|id| format!("webhook {wanted} {id}"));
        queue.accept(Origin::Webhook, delivery.as_deref(), || {
            order::of_flow(&queue, &plan, &order::new_id(), |it| it.admit_payload(&payload))
        })
    });
    api.answer(accepted.await?, false).await
}

/// Unless it is told otherwise, GitHub sends its JSON as the one field of a form.
fn without_form(body: Body) -> Body {
    let Some(field) = body.0.strip_prefix(b"payload=") else { return body };
    let spaced: Vec<_> = field.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    Body(percent_encoding::percent_decode(&spaced).collect())
}
