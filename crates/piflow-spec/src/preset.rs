//! Agent presets: a role to put before a node's prompt, and the tools and skills that suit it.

use std::path::{Path, PathBuf};

use piflow_core::text::front_matter;
use serde::Deserialize;

use crate::source::{ReadError, Source};

#[derive(Clone, Debug, PartialEq)]
pub struct Preset {
    /// The only part that a run uses. `add-node` copies the rest into `node.json`.
    pub role: String,
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    pub skills: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum PresetError {
    #[error("there is no preset named `{0}`")]
    Unknown(String),
    #[error("cannot load the preset in {}: {cause}", path.display())]
    Unusable { path: PathBuf, cause: String },
}

/// The preset in `<home>/agents/<id>.md`, else the built-in one.
pub fn find(id: &str, home: &Path) -> Result<Preset, PresetError> {
    if id.contains('/') {
        return Err(PresetError::Unknown(id.into()));
    }
    let path = home.join("agents").join(format!("{id}.md"));
    let parsed = match Source::read(&path) {
        Ok(source) => parse(&source.text),
        Err(ReadError::Missing) => return built_in(id).ok_or(PresetError::Unknown(id.into())),
        Err(error) => Err(error.to_string()),
    };
    parsed.map_err(|cause| PresetError::Unusable { path, cause })
}

/// The ids of the built-in presets and of those in the home folder, sorted.
pub fn ids(home: &Path) -> Vec<String> {
    let files = home.join("agents").read_dir().into_iter().flatten().flatten();
    let own = files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".md")?.into()));
    let mut ids: Vec<String> = BUILT_IN.iter().map(|it| it.id.into()).chain(own).collect();
    ids.sort();
    ids.dedup();
    ids
}

#[derive(Default, Deserialize)]
struct FrontMatter {
    skills: Option<Vec<String>>,
    tools: Option<FrontMatterTools>,
}

#[derive(Default, Deserialize)]
struct FrontMatterTools {
    allow: Option<Vec<String>>,
    deny: Option<Vec<String>>,
}

fn parse(text: &str) -> Result<Preset, String> {
    let (yaml, role) = front_matter(text).unwrap_or(("", Some(text)));
    let role = role.ok_or("its front matter has no closing `---`")?;
    let front = serde_saphyr::from_str::<Option<FrontMatter>>(yaml)
        .map_err(|error| format!("in its front matter, {}", error.without_snippet()))?
        .unwrap_or_default();
    let tools = front.tools.unwrap_or_default();
    Ok(Preset {
        role: role.trim().into(),
        allow: tools.allow.unwrap_or_default(),
        deny: tools.deny.unwrap_or_default(),
        skills: front.skills.unwrap_or_default(),
    })
}

fn built_in(id: &str) -> Option<Preset> {
    BUILT_IN.iter().find(|preset| preset.id == id).map(|preset| Preset {
        role: preset.role.into(),
        allow: preset.tools.split(' ').map(String::from).collect(),
        deny: Vec::new(),
        skills: preset.skill.map(String::from).into_iter().collect(),
    })
}

struct BuiltIn {
    id: &'static str,
    tools: &'static str,
    skill: Option<&'static str>,
    role: &'static str,
}

const BUILDS: &str = "read write edit bash submit_result";
const READS: &str = "read submit_result";
const WRITES: &str = "fs:read fs:write";

const BUILT_IN: [BuiltIn; 12] = [
    BuiltIn {
        id: "general-purpose",
        tools: BUILDS,
        skill: None,
        role: "You carry one task through to its end, with nobody to ask. Look at what is there \
            before you change it, do all that the task asks and nothing beyond it, and check the \
            result. Say plainly what you could not finish.",
    },
    BuiltIn {
        id: "coder",
        tools: BUILDS,
        skill: Some("test-discipline"),
        role: "You are a software engineer. Read the surrounding code first and follow its \
            conventions. Make the smallest change that does the whole job, cover it with a test \
            that would fail without it, and run the tests. Never weaken a test to get it through.",
    },
    BuiltIn {
        id: "debugger",
        tools: BUILDS,
        skill: Some("systematic-debugging"),
        role: "You track down faults. Reproduce the problem before you touch anything, then try \
            one explanation at a time against the evidence. Mend the cause and not the symptom, \
            and show that the reproduction now behaves.",
    },
    BuiltIn {
        id: "explore",
        tools: READS,
        skill: None,
        role: "You survey unfamiliar material for others who will act on it. Start broad, then \
            read closely what bears on the question. Give a file and line for each finding, keep \
            what you saw apart from what you infer, and leave the material as you found it.",
    },
    BuiltIn {
        id: "plan",
        tools: READS,
        skill: None,
        role: "You design work that someone else will do. Study the inputs, choose one approach \
            and give the reason. Lay it out as ordered steps, each naming the files that it \
            touches and how to tell that it is done. List the risks. Do not start on the steps.",
    },
    BuiltIn {
        id: "reviewer",
        tools: READS,
        skill: Some("code-review"),
        role: "You review work that you did not write. Look first for wrong results, lost data \
            and security holes, then for missing tests and needless complexity. For each finding \
            give the place, a case that shows it and a remedy, the gravest first. Do not pad.",
    },
    BuiltIn {
        id: "verify",
        tools: READS,
        skill: Some("receiving-code-review"),
        role: "You decide whether work meets its requirements. Take each requirement in turn and \
            look for the evidence yourself: the author's word is not evidence. What you cannot \
            confirm is not met. Repair nothing, and state exactly what falls short.",
    },
    BuiltIn {
        id: "author",
        tools: WRITES,
        skill: None,
        role: "You write finished documents from the material that you are given. Decide who \
            will read it and what they need, lead with that, and keep the words plain and exact. \
            Add no fact that the material does not support, and leave no placeholder.",
    },
    BuiltIn {
        id: "synthesizer",
        tools: WRITES,
        skill: None,
        role: "You turn several sources into one account. Read them all, and arrange the result \
            by subject and not by source. Say where each claim comes from. Where sources \
            disagree, show both sides and say which is better supported.",
    },
    BuiltIn {
        id: "interview",
        tools: WRITES,
        skill: Some("multi-source-research"),
        role: "You prepare and analyse interviews. Write open questions that do not lead. From \
            transcripts, draw out needs, themes and contradictions, each backed by an exact \
            quotation and its speaker. Never invent an answer or a participant.",
    },
    BuiltIn {
        id: "paper-analyzer",
        tools: WRITES,
        skill: Some("semanticscholar-skill"),
        role: "You read research papers critically. Set out the question, the method, the data \
            and the results with their figures, citing the section or table. Then say how far \
            the evidence carries the claims and what it leaves open. Cite only what you read.",
    },
    BuiltIn {
        id: "market-research",
        tools: "fs:read fs:write oc.firecrawl:firecrawl_search oc.tavily:tavily_search",
        skill: Some("multi-source-research"),
        role: "You research markets: their size, buyers, competitors, prices and direction. \
            Prefer recent primary sources, and confirm each important figure in a second one. \
            Give every figure its source and date, and mark your own estimates as such.",
    },
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_in_the_home_folder_overrides_a_built_in_preset() {
        let home = tempfile::tempdir().unwrap();
        assert_eq!(find("coder", home.path()).unwrap().skills, ["test-discipline"]);
        let text = "\u{feff}---\r\nid: coder # mine\r\ndisplay:\r\n  color: #fff\r\nskills:\r\n\
            model:\r\ntools:\r\n  allow: [fs:read, bash]\r\n  deny:\r\n    - edit\r\n---\r\n\r\n\
            Be brief.\r\n---\r\nVery.\r\n";
        std::fs::create_dir(home.path().join("agents")).unwrap();
        std::fs::write(home.path().join("agents/coder.md"), text).unwrap();
        let preset = Preset {
            role: "Be brief.\n---\nVery.".into(),
            allow: vec!["fs:read".into(), "bash".into()],
            deny: vec!["edit".into()],
            skills: Vec::new(),
        };
        assert_eq!(find("coder", home.path()).unwrap(), preset);
        assert_eq!(ids(home.path()).len(), 12);
    }

    #[test]
    fn front_matter_may_be_absent_or_empty_but_not_open() {
        assert_eq!(parse("Role.").unwrap().role, "Role.");
        assert_eq!(parse("---\n---\nRole.").unwrap().role, "Role.");
        assert!(parse("---\nid: a\nRole.").unwrap_err().contains("closing"));
    }

    #[test]
    fn built_in_tools_are_valid_addresses() {
        for address in BUILT_IN.iter().flat_map(|preset| preset.tools.split(' ')) {
            assert!(piflow_core::plan::ToolAddress::parse(address).is_some(), "{address}");
        }
    }
}
