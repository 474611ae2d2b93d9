//! The monitor without the rest of the server, so that it starts and resumes nothing.

use std::io;
use std::net::TcpListener;
use std::path::Path;

use piflow_engine::runtime;

use crate::http::{self, Guard, Limits, Token};
use crate::runs::Runs;

/// Serves until the process ends. `workspace` is canonical.
pub fn serve_alone(listener: TcpListener, workspace: &Path, token: Token) -> io::Result<()> {
    let runs = Runs::new(workspace, None);
    let api = http::runs::routes(runs.clone()).merge(super::routes(runs));
    let app = Guard::new(token, Limits::DEFAULT).app(api, super::page());
    listener.set_nonblocking(true)?;
    runtime::block_on(async {
        http::serve(tokio::net::TcpListener::from_std(listener)?, app, std::future::pending())
            .await;
        Ok(())
    })
}
