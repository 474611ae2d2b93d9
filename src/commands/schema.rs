//! `piflowctl schema`

use clap::builder::PossibleValuesParser;
use piflow_core::json;
use piflow_spec::authoring::reference::{TOPICS, editor_schema};
use piflow_spec::case::CaseFile;
use piflow_spec::flow::authoring::{FlowFile, SkillManifest};
use piflow_spec::template::Outline;
use piflow_spec::template::authoring::{MetaFile, NodeFile, OverlayFile, ProjectConfig};

use crate::error::{CommandResult, Exit};
use crate::terminal::say;

/// Describe the template format, or print a JSON Schema for an editor
#[derive(clap::Args)]
pub struct SchemaArgs {
    /// The part of the format to describe. Without it, the topics are listed
    #[arg(value_parser = PossibleValuesParser::new(TOPICS.map(|topic| topic.name)))]
    topic: Option<String>,
    /// Print the JSON Schema of a file, for an editor
    #[arg(long, value_name = "FILE", conflicts_with = "topic")]
    #[arg(num_args = 0..=1, default_missing_value = "node")]
    json: Option<File>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    Node,
    Meta,
    Workflow,
    Profile,
    Config,
    Flow,
    Skill,
    Case,
}

pub fn schema(args: SchemaArgs) -> CommandResult {
    if let Some(file) = args.json {
        let schema = match file {
            File::Node => editor_schema::<NodeFile>(),
            File::Meta => editor_schema::<MetaFile>(),
            File::Workflow => editor_schema::<Outline>(),
            File::Profile => editor_schema::<OverlayFile>(),
            File::Config => editor_schema::<ProjectConfig>(),
            File::Flow => editor_schema::<FlowFile>(),
            File::Skill => editor_schema::<SkillManifest>(),
            File::Case => editor_schema::<CaseFile>(),
        };
        say!("{}", json::pretty(&schema).trim_end());
    } else if let Some(topic) = TOPICS.iter().find(|it| args.topic.as_deref() == Some(it.name)) {
        say!("{}", topic.describe().trim_end());
    } else {
        say!("Run `piflowctl schema TOPIC` with one of:\n");
        for topic in TOPICS {
            say!("  {:12} {}", topic.name, topic.about);
        }
    }
    Ok(Exit::Ok)
}
