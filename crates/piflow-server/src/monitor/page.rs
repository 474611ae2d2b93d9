//! The page itself, built from `web/`. It holds no data, so it needs no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// Only the page's own script and style count, it talks only to this server, no string can become
/// markup, and no other site can frame the buttons that approve things.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! built {
    ($name:literal) => {
        include_str!(concat!("../../../../web/dist/", $name))
    };
}

const FILES: [(&str, &str, &str); 5] = [
    ("/", "text/html; charset=utf-8", built!("index.html")),
    ("/monitor/app.js", "text/javascript; charset=utf-8", built!("app.js")),
    ("/monitor/app.css", "text/css; charset=utf-8", built!("app.css")),
    ("/monitor/icon.svg", "image/svg+xml", built!("icon.svg")),
    ("/monitor/licenses.txt", "text/plain; charset=utf-8", built!("licenses.txt")),
];

pub fn page() -> Router {
    FILES.into_iter().fold(Router::new(), |router, (path, kind, content)| {
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::REFERRER_POLICY, "no-referrer"),
        ];
        router.route(path, get(move || std::future::ready((headers.clone(), content))))
    })
}
