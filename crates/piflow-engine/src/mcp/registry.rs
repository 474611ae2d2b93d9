//! The servers that the user has set up: the project's `.mcp.json`, then the home catalog.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use piflow_core::text;
use serde_json::value::RawValue;

use super::definition::{Definition, Trust};
use crate::files::{LARGEST_SETTINGS, read_at_most};
use crate::tools::suggest;
use crate::variables::Syntax;

/// The members of a JSON object as slices of the file, so that each has a line.
type Members<'a> = IndexMap<String, &'a RawValue>;

/// Reads its files at each look-up. A mistake in one server's entry does not affect the others.
pub struct Registry {
    workspace: PathBuf,
    files: [(PathBuf, Layout); 3],
}

#[derive(Clone, Copy)]
enum Layout {
    /// `{"mcpServers": {…}}`.
    Project,
    /// `{"servers": {…}}`, or the map alone.
    CatalogServers,
    /// A list of tools, or `{"entries": […], "servers": {…}}`. The entries are not needed, since
    /// each server is asked for its tools.
    CatalogIndex,
}

struct Source<'a> {
    path: &'a Path,
    layout: Layout,
    text: String,
}

impl Registry {
    /// `home` is Piflow's home folder.
    pub fn new(workspace: &Path, home: &Path) -> Self {
        let files = [
            (workspace.join(".mcp.json"), Layout::Project),
            (home.join("catalog/mcp.servers.json"), Layout::CatalogServers),
            (home.join("catalog/mcp.index.json"), Layout::CatalogIndex),
        ];
        Self { workspace: workspace.into(), files }
    }

    pub fn names(&self) -> Result<Vec<String>, String> {
        let mut names = IndexSet::new();
        for source in self.sources() {
            names.extend(source?.servers()?.into_keys());
        }
        Ok(names.into_iter().collect())
    }

    pub fn find(&self, name: &str) -> Result<Definition, String> {
        for source in self.sources() {
            let source = source?;
            if let Some(entry) = source.servers()?.get(name) {
                return source.definition(name, entry, &self.workspace);
            }
        }
        let (project, known) = (self.files[0].0.display(), self.names()?);
        let others = if known.is_empty() { String::new() } else { suggest(name, &known) };
        let advice = format!("define it under `mcpServers` in {project}. {others}");
        Err(format!("no MCP server is named `{name}`: {}", advice.trim_end()))
    }

    fn sources(&self) -> impl Iterator<Item = Result<Source<'_>, String>> {
        self.files.iter().filter_map(|(path, layout)| {
            let text = match read_at_most(path, LARGEST_SETTINGS) {
                Ok(content) => text::decode(&content).map(String::from).map_err(String::from),
                Err(error) if error.kind() == ErrorKind::NotFound => return None,
                Err(error) => Err(error.to_string()),
            };
            let source = text.map(|text| Source { path, layout: *layout, text });
            Some(source.map_err(|cause| format!("{}: {cause}", path.display())))
        })
    }
}

impl Source<'_> {
    fn servers(&self) -> Result<Members<'_>, String> {
        let root: &RawValue = serde_json::from_str(&self.text).map_err(|error| {
            format!("{}:{}: not valid JSON: {error}", self.path.display(), error.line())
        })?;
        let member = |key| members(root).and_then(|top| top.get(key).copied());
        let servers = match self.layout {
            Layout::Project => member("mcpServers").ok_or_else(|| {
                format!("{}: the servers belong in an object named `mcpServers`", self.place(root))
            })?,
            Layout::CatalogServers => member("servers").or(member("mcpServers")).unwrap_or(root),
            Layout::CatalogIndex => match member("servers") {
                Some(servers) => servers,
                None => return Ok(Members::new()),
            },
        };
        members(servers).ok_or_else(|| {
            format!("{}: expected an object that maps names to servers", self.place(servers))
        })
    }

    fn definition(
        &self,
        name: &str,
        entry: &RawValue,
        workspace: &Path,
    ) -> Result<Definition, String> {
        let authored = serde_json::from_str(entry.get())
            .map_err(|error| format!("{}: MCP server `{name}`: {error}", self.place(entry)))?;
        let syntax = match self.layout {
            Layout::Project => Syntax::Braced,
            Layout::CatalogServers | Layout::CatalogIndex => Syntax::BracedOrBare,
        };
        let trust = Trust::User { workspace: workspace.into() };
        Definition::read(name, &authored, self.place(entry), trust, syntax).map_err(|mistake| {
            let field = members(entry).and_then(|fields| fields.get(mistake.field).copied());
            mistake.at(&self.place(field.unwrap_or(entry)), name)
        })
    }

    /// `part` must be a slice of this source's text.
    fn place(&self, part: &RawValue) -> String {
        let offset = part.get().as_ptr().addr() - self.text.as_ptr().addr();
        format!("{}:{}", self.path.display(), self.text[..offset].matches('\n').count() + 1)
    }
}

fn members(object: &RawValue) -> Option<Members<'_>> {
    serde_json::from_str(object.get()).ok()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::super::definition::Transport;
    use super::*;

    /// The transport of the server `name`, given these files in one folder.
    fn find(files: &[(&str, &str)], name: &str) -> Result<Transport, String> {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("catalog")).unwrap();
        for (path, text) in files {
            fs::write(root.path().join(path), text).unwrap();
        }
        let found = Registry::new(root.path(), root.path()).find(name);
        let relative = |error: String| error.replace(&format!("{}/", root.path().display()), "");
        found.map(|definition| definition.transport).map_err(relative)
    }

    fn http(url: &str) -> Result<Transport, String> {
        Ok(Transport::Http { url: url.into(), headers: Vec::new() })
    }

    #[test]
    fn the_project_wins_over_the_catalog_and_a_broken_entry_hides_no_other() {
        let files = [
            (".mcp.json", "\u{feff}{\"mcpServers\": {\r\n\"a\": {\"url\": \"A\"}, \"bad\": 1}}"),
            ("catalog/mcp.servers.json", r#"{"a": {"url": "no"}, "b": {"url": "B"}}"#),
            ("catalog/mcp.index.json", r#"{"servers": {"c": {"transport": "http", "url": "C"}}}"#),
        ];
        assert!(["a", "b", "c"].iter().all(|it| find(&files, it) == http(&it.to_uppercase())));
        let error = find(&files, "bda").err().unwrap();
        assert!(error.ends_with("in .mcp.json. Did you mean `bad`?"), "{error}");
    }

    #[test]
    fn a_mistake_is_given_with_its_line_and_without_its_value() {
        for (text, expected) in [
            ("{\"mcpServers\": {\n\"a\": {},\n}}", ".mcp.json:3: not valid JSON"),
            ("{\"servers\": {}}", ".mcp.json:1: the servers belong in an object named"),
            ("{\"mcpServers\":\n[]}", ".mcp.json:2: expected an object"),
            (
                "{\"mcpServers\": {\n\"a\": {}}}",
                ".mcp.json:2: MCP server `a`: `command` is missing",
            ),
            (
                "{\"mcpServers\": {\"a\": {\n\"command\": \"x\",\n\"args\": \"hunter2\"}}}",
                ".mcp.json:3: MCP server `a`: `args` must be a list of strings",
            ),
            (
                "{\"mcpServers\": {\"a\": {\n\"type\": \"SSE\", \"url\": \"hunter2\"}}}",
                ".mcp.json:2: MCP server `a`: `type` names the retired SSE transport",
            ),
        ] {
            let error = find(&[(".mcp.json", text)], "a").err().unwrap();
            assert!(error.starts_with(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
