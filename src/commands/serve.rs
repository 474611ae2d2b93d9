//! `piflowctl serve`: the HTTP API and the triggers.

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use clap::builder::{RangedU64ValueParser, TypedValueParser};
use piflow_engine::clock;
use piflow_server::http::Limits;
use piflow_server::{Capacity, Defaults, Options};

use crate::error::{CommandResult, Exit};
use crate::fleet::FleetArgs;
use crate::project::ProjectArgs;
use crate::terminal::{complain, plain, say};
use crate::values::BudgetFlags;

/// Serve the HTTP API, and start flows from schedules, webhooks, events and Telegram
#[derive(clap::Args)]
pub struct ServeArgs {
    #[command(flatten)]
    project: ProjectArgs,
    /// The address to listen on; beyond loopback, the token needs 16 characters
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port; 0 takes any free one
    #[arg(long, default_value_t = 5273)]
    port: u16,
    /// The provider for agents that name none
    #[arg(long)]
    provider: Option<String>,
    /// The model for agents that name neither a model nor a tier
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    budget: BudgetFlags,
    /// The most runs that are driven at once; parked ones do not count
    #[arg(long, value_name = "N", default_value_t = Capacity::DEFAULT.running, value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    max_runs: usize,
    /// The most runs that wait for their turn
    #[arg(long, value_name = "N", default_value_t = Capacity::DEFAULT.queued, value_parser = str::parse::<NonZeroUsize>.map(usize::from))]
    max_queued: usize,
    /// The largest request body
    #[arg(long, value_name = "BYTES", default_value_t = Limits::DEFAULT.body_bytes)]
    max_body: usize,
    /// The most requests a second
    #[arg(long, value_name = "N", default_value_t = Limits::DEFAULT.requests_per_second, value_parser = str::parse::<NonZeroU32>.map(u32::from))]
    rate_limit: u32,
    /// How long work under way gets to finish when the server is told to stop
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    grace: u32,
    #[command(flatten, next_help_heading = "Other machines")]
    fleet: FleetArgs,
}

pub fn serve(args: ServeArgs) -> CommandResult {
    let log = |line: &str| {
        complain!("{} {}", clock::iso(clock::now()), plain(line).replace('\n', "\n    "))
    };
    let options = Options {
        workspace: args.project.workspace()?,
        host: args.host,
        port: args.port,
        limits: Limits { body_bytes: args.max_body, requests_per_second: args.rate_limit },
        capacity: Capacity { running: args.max_runs, queued: args.max_queued },
        defaults: Defaults {
            provider: args.provider,
            model: args.model,
            budget: args.budget.into(),
        },
        grace: Duration::from_secs(args.grace.into()),
        log: Arc::new(log),
        fleet: args.fleet.connect()?,
    };
    piflow_server::serve(options, |address, token| {
        say!("Listening on http://{address}");
        say!("Open that address in a browser to watch the runs");
        match &token.file {
            Some(file) => say!("The token is in {}", plain(&file.to_string_lossy())),
            None => say!("The token is PIFLOW_TOKEN"),
        }
    })?;
    Ok(Exit::Ok)
}
