//! Webhook signatures, GitHub's and those of Standard Webhooks, checked against the raw body.

use axum::http::HeaderMap;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use piflow_core::record::Millis;
use sha2::Sha256;
use subtle::ConstantTimeEq;

const TOLERANCE_SECONDS: u64 = 300;

/// Fails with the reason, which tells a stranger nothing about the secret.
pub fn verify(
    secret: &str,
    headers: &HeaderMap,
    body: &[u8],
    now: Millis,
) -> Result<(), &'static str> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let matches = match (header("webhook-signature"), header("x-hub-signature-256")) {
        (Some(signatures), _) => {
            let (id, sent) = (header("webhook-id").zip(header("webhook-timestamp")))
                .ok_or("`webhook-signature` needs `webhook-id` and `webhook-timestamp`")?;
            let seconds: u64 = sent.parse().map_err(|_| "`webhook-timestamp` is not in seconds")?;
            if seconds.abs_diff(now / 1000) > TOLERANCE_SECONDS {
                return Err("`webhook-timestamp` is more than five minutes from the server's time");
            }
            let key = BASE64_STANDARD
                .decode(secret.strip_prefix("whsec_").unwrap_or(secret))
                .map_err(|_| "the server's secret is not base64, as Standard Webhooks has it")?;
            let own =
                BASE64_STANDARD.encode(sign(&key, &[format!("{id}.{sent}.").as_bytes(), body]));
            // There are several while the sender changes its secret.
            signatures.split(' ').filter_map(|it| it.strip_prefix("v1,")).any(|it| equal(it, &own))
        }
        (None, Some(signature)) => {
            let own = sign(secret.as_bytes(), &[body]).map(|byte| format!("{byte:02x}")).concat();
            equal(&signature.to_ascii_lowercase(), &format!("sha256={own}"))
        }
        (None, None) => return Err("send `X-Hub-Signature-256` or `webhook-signature`"),
    };
    if matches { Ok(()) } else { Err("the signature does not match the body") }
}

fn sign(key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("bug: HMAC takes any key");
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().into()
}

fn equal(offered: &str, own: &str) -> bool {
    offered.as_bytes().ct_eq(own.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &[u8] = br#"{"n":1}"#;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    // The signatures were made with `openssl dgst -sha256 -hmac`.
    #[test]
    fn github_signs_the_body() {
        let signed = headers(&[(
            "x-hub-signature-256",
            "sha256=cb9a96c2c28aab67f9939ef212e645c8edce57c96e938169a59dcab817826bec",
        )]);
        assert_eq!(verify("open sesame", &signed, BODY, 0), Ok(()));
        assert!(verify("open sesame", &signed, br#"{"n":2}"#, 0).is_err());
        assert!(verify("open barley", &signed, BODY, 0).is_err());
        assert!(verify("open sesame", &HeaderMap::new(), BODY, 0).is_err());
    }

    #[test]
    fn standard_webhooks_sign_the_id_and_the_time_too() {
        let check = |id, seconds: u64| {
            let signatures = "v1,b2xk v1,kbjUhCdIAFe795gbjXg2maN6fBAAYFl3U4EBgqksslg=";
            let signed = [
                ("webhook-id", id),
                ("webhook-timestamp", "1000"),
                ("webhook-signature", signatures),
            ];
            verify("whsec_b3BlbiBzZXNhbWU=", &headers(&signed), BODY, seconds * 1000)
        };
        assert_eq!(check("msg_1", 1_300), Ok(()));
        assert!(check("msg_1", 1_301).is_err());
        assert!(check("msg_1", 699).is_err());
        assert!(check("msg_2", 1_000).is_err());
    }
}
