//! One file for each command: its arguments, then one function.

mod add_node;
mod audit;
mod blueprint;
mod cancel;
mod check;
mod completions;
mod doctor;
mod extract;
mod flows;
mod gc;
mod gui;
mod init;
mod inspect;
mod logs;
mod mcp;
mod model;
mod new;
mod node;
mod optimize;
mod pause;
mod reply;
mod run;
mod runs;
mod schema;
mod serve;
mod skills;
mod status;
mod telemetry;
mod test;
mod tools;
mod understand;
mod watch;
mod worker;

use crate::error::CommandResult;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    Run(Box<run::RunArgs>),
    Status(status::StatusArgs),
    Watch(watch::WatchArgs),
    Logs(logs::LogsArgs),
    Telemetry(telemetry::TelemetryArgs),
    Optimize(Box<optimize::OptimizeArgs>),
    Gui(gui::GuiArgs),
    Reply(reply::ReplyArgs),
    Node(node::NodeArgs),
    Cancel(cancel::CancelArgs),
    Runs(runs::RunsArgs),
    Gc(gc::GcArgs),
    Serve(serve::ServeArgs),
    Worker(worker::WorkerArgs),
    Mcp(mcp::McpArgs),
    Check(check::CheckArgs),
    Test(test::TestArgs),
    Extract(extract::ExtractArgs),
    Inspect(inspect::InspectArgs),
    Flows(flows::FlowsArgs),
    Tools(tools::ToolsArgs),
    Pause(pause::PauseArgs),
    Unpause(pause::UnpauseArgs),
    Audit(audit::AuditArgs),
    Init(init::InitArgs),
    New(new::NewArgs),
    AddNode(Box<add_node::AddNodeArgs>),
    Blueprint(blueprint::BlueprintArgs),
    Doctor(doctor::DoctorArgs),
    Model(model::ModelArgs),
    Schema(schema::SchemaArgs),
    Understand(understand::UnderstandArgs),
    Skills(skills::SkillsArgs),
    Completions(completions::CompletionsArgs),
}

impl Command {
    pub fn run(self) -> CommandResult {
        // These exit as their run does, whatever became of the report.
        let is_about_a_run = matches!(self, Self::Run(_) | Self::Node(_) | Self::Watch(_));
        let exit = self.dispatch()?;
        if is_about_a_run { Ok(exit) } else { crate::stdout::verify().map(|()| exit) }
    }

    fn dispatch(self) -> CommandResult {
        match self {
            Self::Run(args) => run::run(*args),
            Self::Status(args) => status::status(args),
            Self::Watch(args) => watch::watch(args),
            Self::Logs(args) => logs::logs(args),
            Self::Telemetry(args) => telemetry::telemetry(args),
            Self::Optimize(args) => optimize::optimize(*args),
            Self::Gui(args) => gui::gui(args),
            Self::Reply(args) => reply::reply(args),
            Self::Node(args) => node::node(args),
            Self::Cancel(args) => cancel::cancel(args),
            Self::Runs(args) => runs::runs(args),
            Self::Gc(args) => gc::gc(args),
            Self::Serve(args) => serve::serve(args),
            Self::Worker(args) => worker::worker(args),
            Self::Mcp(args) => mcp::mcp(args),
            Self::Check(args) => check::check(args),
            Self::Test(args) => test::test(args),
            Self::Extract(args) => extract::extract(args),
            Self::Inspect(args) => inspect::inspect(args),
            Self::Flows(args) => flows::flows(args),
            Self::Tools(args) => tools::tools(args),
            Self::Pause(args) => pause::pause(args),
            Self::Unpause(args) => pause::unpause(args),
            Self::Audit(args) => audit::audit(args),
            Self::Init(args) => init::init(args),
            Self::New(args) => new::new(args),
            Self::AddNode(args) => add_node::add_node(*args),
            Self::Blueprint(args) => blueprint::blueprint(args),
            Self::Doctor(args) => doctor::doctor(args),
            Self::Model(args) => model::model(args),
            Self::Schema(args) => schema::schema(args),
            Self::Understand(args) => understand::understand(args),
            Self::Skills(args) => skills::skills(args),
            Self::Completions(args) => completions::completions(args),
        }
    }
}
