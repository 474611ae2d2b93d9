//! `piflowctl gui`: the web monitor alone, for the runs of one project.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;

use piflow_engine::folder::RunFolder;
use piflow_server::http::Token;
use piflow_server::monitor;

use crate::error::{CommandError, CommandResult, Exit};
use crate::runs;
use crate::terminal::{complain, plain, say};

const USUAL_PORT: u16 = 7439;

/// Watch runs and answer their questions in a browser
#[derive(clap::Args)]
pub struct GuiArgs {
    /// A project, a template, a folder of runs, or one of those runs [default: this project]
    folder: Option<PathBuf>,
    /// The port on 127.0.0.1; 0 takes any [default: 7439, or any if that is in use]
    #[arg(long)]
    port: Option<u16>,
}

pub fn gui(args: GuiArgs) -> CommandResult {
    let named = PathBuf::from(runs::real_path(&runs::place(args.folder.as_deref())?)?);
    let folder = named.parent().filter(|_| RunFolder::at(&named).exists()).unwrap_or(&named);
    let (token, listener) = (Token::fresh()?, listen(args.port)?);
    complain!(
        "Showing the runs in {}. Ctrl-C stops this and no run.",
        plain(&folder.to_string_lossy())
    );
    // A browser sends the fragment to no server, so no log gets the token.
    say!("http://{}/#token={}", listener.local_addr()?, token.secret());
    monitor::serve_alone(listener, folder, token)?;
    Ok(Exit::Ok)
}

fn listen(chosen: Option<u16>) -> CommandResult<TcpListener> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let port = chosen.unwrap_or(USUAL_PORT);
    let listener = match bind(port) {
        Err(error) if error.kind() == ErrorKind::AddrInUse && chosen.is_none() => bind(0),
        bound => bound,
    };
    listener.map_err(|error| {
        CommandError::failed(format!("cannot listen on 127.0.0.1:{port}: {error}"))
            .hint("choose another port with `--port`")
    })
}
