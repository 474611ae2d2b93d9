//! Finds a skill's folder and reads the tools that its front matter asks for.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use piflow_core::text;
use serde_json::Value;

use crate::files::{LARGEST_SETTINGS, read_at_most};

const FILE: &str = "SKILL.md";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skill {
    /// The base name of the folder.
    pub name: String,
    pub folder: PathBuf,
    /// Tool addresses that join the node's `tools.allow`.
    pub requires: Vec<String>,
    /// If present, `requires` must stay within it.
    pub allowed: Option<Vec<String>>,
}

/// Looks up a bare id or a path. `home` is Piflow's home folder. A missing skill is no error.
pub fn find(reference: &str, workspace: &Path, home: &Path) -> Result<Option<Skill>, String> {
    let mut as_path = workspace.join(reference);
    if as_path.ends_with(FILE) {
        as_path.pop();
    }
    let libraries = [workspace.join(".agents/skills"), home.join("skills")];
    let by_id = libraries.iter().filter(|_| !reference.contains('/'));
    for folder in by_id.map(|library| library.join(reference)).chain([as_path]) {
        let file = folder.join(FILE);
        let skill = match read_at_most(&file, LARGEST_SETTINGS) {
            Ok(content) => read(folder, &content),
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory => continue,
                _ => Err(error.to_string()),
            },
        };
        return skill.map(Some).map_err(|cause| format!("{}: {cause}", file.display()));
    }
    Ok(None)
}

fn read(folder: PathBuf, content: &[u8]) -> Result<Skill, String> {
    let text = &text::decode(content)?;
    Ok(Skill {
        name: folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        requires: addresses(text, "requires")?.unwrap_or_default(),
        allowed: addresses(text, "allowed")?,
        folder,
    })
}

/// Parses the one entry and not the whole front matter, whose descriptions are often not valid
/// YAML (`description: Use when: …`).
fn addresses(text: &str, key: &str) -> Result<Option<Vec<String>>, String> {
    let Some((front, _)) = text::front_matter(text) else { return Ok(None) };
    let mut lines = front.split(['\r', '\n']).map(str::trim_end);
    let opens = |line: &&str| line.split_once(':').is_some_and(|(name, _)| name.trim_end() == key);
    let Some(first) = lines.find(opens) else { return Ok(None) };
    let continues = |line: &&str| line.is_empty() || line.starts_with([' ', '\t', '-', '#', ']']);
    let entry: Vec<&str> = [first].into_iter().chain(lines.take_while(continues)).collect();

    let wrong =
        || format!("`{key}` must be a list of tool addresses, such as [read, mcp.docs:find]");
    let entry: Value = serde_saphyr::from_str(&entry.join("\n")).map_err(|_| wrong())?;
    match &entry[key] {
        // Other agents' skills use a map under `requires` for the programs that they need.
        Value::Null | Value::Object(_) => Ok(None),
        Value::String(list) => {
            Ok(Some(list.replace(',', " ").split_whitespace().map(Into::into).collect()))
        }
        list => serde_json::from_value(list.clone()).map(Some).map_err(|_| wrong()),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn requires_is_read_however_the_file_was_saved() {
        for text in [
            "---\ndescription: Use when: lost\nrequires: [fs:read, mcp.a:b]\n---\n",
            "\u{feff}---\r\nrequires:\r\n  - fs:read # why\r\n\r\n  - 'mcp.a:b'\r\nname: x\r\n---",
            "---\nrequires:\n- fs:read\n- mcp.a:b\n---\n- body",
            "---\nrequires: [\n  fs:read,\n  mcp.a:b\n]\n---\n",
            "---\nrequires: fs:read, mcp.a:b\n---\n",
        ] {
            assert_eq!(read("a".into(), text.as_bytes()).unwrap().requires, ["fs:read", "mcp.a:b"]);
        }
    }

    #[test]
    fn other_uses_of_the_word_ask_for_nothing() {
        for text in [
            "requires: [bash]",
            "---\nname: x\n---\nrequires: [bash]",
            "---\nmetadata:\n  requires: [bash]\n---",
            "---\nrequires:\n  bins: [jq]\n---",
        ] {
            assert_eq!(addresses(text, "requires"), Ok(None));
        }
    }

    #[test]
    fn the_workspace_wins_over_the_home_folder() {
        let root = tempfile::tempdir().unwrap();
        let (workspace, home) = (root.path().join("w"), root.path().join("h"));
        for folder in ["w/.agents/skills/both", "h/skills/both", "h/skills/mine", "w/lib/by-path"] {
            fs::create_dir_all(root.path().join(folder)).unwrap();
            fs::write(root.path().join(folder).join(FILE), "Be careful.").unwrap();
        }
        let folder = |reference| find(reference, &workspace, &home).unwrap().map(|it| it.folder);
        assert_eq!(folder("both"), Some(workspace.join(".agents/skills/both")));
        assert_eq!(folder("mine"), Some(home.join("skills/mine")));
        assert_eq!(folder("lib/by-path/SKILL.md"), Some(workspace.join("lib/by-path")));
        assert_eq!(folder("absent"), None);

        fs::write(home.join("skills/mine").join(FILE), "---\nrequires: [read\n---").unwrap();
        let error = find("mine", &workspace, &home).unwrap_err();
        assert!(error.contains("mine/SKILL.md: `requires` must be a list"), "{error}");
    }
}
