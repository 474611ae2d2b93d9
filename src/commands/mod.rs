//! One file for each command: its arguments, then one function.

mod add_node;
mod blueprint;
mod check;
mod completions;
mod extract;
mod inspect;
mod model;
mod new;
mod schema;

use crate::error::CommandResult;

#[derive(clap::Subcommand)]
pub enum Command {
    Check(check::CheckArgs),
    Extract(extract::ExtractArgs),
    Inspect(inspect::InspectArgs),
    New(new::NewArgs),
    AddNode(Box<add_node::AddNodeArgs>),
    Blueprint(blueprint::BlueprintArgs),
    Model(model::ModelArgs),
    Schema(schema::SchemaArgs),
    Completions(completions::CompletionsArgs),
}

impl Command {
    pub fn run(self) -> CommandResult {
        match self {
            Self::Check(args) => check::check(args),
            Self::Extract(args) => extract::extract(args),
            Self::Inspect(args) => inspect::inspect(args),
            Self::New(args) => new::new(args),
            Self::AddNode(args) => add_node::add_node(*args),
            Self::Blueprint(args) => blueprint::blueprint(args),
            Self::Model(args) => model::model(args),
            Self::Schema(args) => schema::schema(args),
            Self::Completions(args) => completions::completions(args),
        }
    }
}
