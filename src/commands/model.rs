//! `piflowctl model`

use clap::builder::NonEmptyStringValueParser;
use piflow_engine::agent::Tiers;

use crate::error::{CommandResult, Exit};
use crate::load::piflow_home;
use crate::scaffold::path_word;
use crate::terminal::{plain, say};

/// Choose the models behind tiers such as fast and deep
#[derive(clap::Args)]
pub struct ModelArgs {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the model behind each tier
    List,
    /// Set the model of a tier, and switch tiers on
    Set {
        /// Any name; fast, balanced and deep are customary
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        tier: String,
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        model: String,
        /// Set it only for nodes that run on Claude Code
        #[arg(long)]
        claude: bool,
        /// Set it only for nodes that run on Codex
        #[arg(long, conflicts_with = "claude")]
        codex: bool,
    },
    /// Switch tiers on
    Activate,
    /// Switch tiers off, but keep their models
    Deactivate,
}

pub fn model(args: ModelArgs) -> CommandResult {
    let home = piflow_home();
    let before = Tiers::read(&home)?;
    let mut tiers = before.clone();
    match args.command {
        Command::List => {}
        Command::Set { tier, model, claude, codex } => {
            let models = match (claude, codex) {
                (true, _) => &mut tiers.claude,
                (_, true) => &mut tiers.codex,
                (false, false) => &mut tiers.tiers,
            };
            models.insert(tier, model);
            tiers.active = true;
        }
        Command::Activate => tiers.active = true,
        Command::Deactivate => tiers.active = false,
    }
    if tiers != before {
        tiers.write(&home)?;
    }
    say!(
        "Tiers are {} in {}",
        if tiers.active { "on" } else { "off" },
        path_word(&Tiers::path(&home))
    );
    show_models(&tiers);
    Ok(Exit::Ok)
}

fn show_models(tiers: &Tiers) {
    let maps = [(&tiers.tiers, ""), (&tiers.claude, " (Claude Code)"), (&tiers.codex, " (Codex)")];
    let Some(width) = maps.iter().flat_map(|(models, _)| models.keys()).map(String::len).max()
    else {
        say!("None is set. Set one with `piflowctl model set TIER MODEL`.");
        return;
    };
    for (models, executor) in maps {
        for (tier, model) in models {
            say!("  {:width$}  {}{executor}", plain(tier), plain(model));
        }
    }
}
