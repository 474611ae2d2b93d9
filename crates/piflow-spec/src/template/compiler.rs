//! What the steps of one compilation share.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use piflow_core::{scope, token};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::Options;
use super::names::Ids;
use super::passes::{fusion, servers};
use crate::diagnostic::{Code, Diagnostics};
use crate::limits;
use crate::preset::{Preset, PresetError};
use crate::source::{Document, Place, ReadError, Source};

pub struct Compiler<'a> {
    pub options: &'a Options,
    /// The top-level template's folder, absolute.
    pub root: PathBuf,
    pub diagnostics: Diagnostics,
    pub ids: Ids,
    /// What counts towards [`limits::PLAN_BYTES`] so far.
    bytes: usize,
    /// The templates that are being compiled, outermost first.
    pub open_templates: Vec<PathBuf>,
    /// The channels that elided nodes would have promoted, with a node's label for each.
    pub elided_channels: HashMap<String, String>,
    pub servers: servers::Pool,
    pub presets: HashMap<String, Result<Preset, PresetError>>,
    pub fusion_defaults: Option<fusion::Defaults>,
}

impl<'a> Compiler<'a> {
    pub fn new(folder: &Path, options: &'a Options) -> Self {
        let root = folder.canonicalize().unwrap_or_else(|_| folder.into());
        Self {
            options,
            open_templates: vec![root.clone()],
            root,
            diagnostics: Diagnostics::default(),
            ids: Ids::default(),
            bytes: 0,
            elided_channels: HashMap::new(),
            servers: servers::Pool::default(),
            presets: HashMap::new(),
            fusion_defaults: None,
        }
    }

    /// Whether `more` nodes may be added. Ask before making them.
    pub fn has_room(&mut self, more: usize, place: impl Into<Place>) -> bool {
        let fits = self.ids.count().saturating_add(more) <= limits::NODES;
        if !fits {
            let message = format!("the plan would have more than {} nodes", limits::NODES);
            self.diagnostics
                .report(Code::Limit, place, message)
                .help("allow fewer rounds or candidates, or split the workflow");
        }
        fits
    }

    /// Whether the plan may grow by so many bytes. Once it may not, it never may.
    pub fn may_grow(&mut self, bytes: usize, place: impl Into<Place>) -> bool {
        let was_full = self.is_full();
        self.bytes = self.bytes.saturating_add(bytes);
        if self.is_full() && !was_full {
            let message = format!("the plan would be larger than {} MiB", limits::PLAN_BYTES >> 20);
            self.diagnostics.report(Code::Limit, place, message).help("each round, candidate and subworkflow copies its nodes; allow fewer, or move long prompts to files");
        }
        !self.is_full()
    }

    pub fn is_full(&self) -> bool {
        self.bytes > limits::PLAN_BYTES
    }

    /// A JSON file that need not exist. `Err` means that it is unusable, which has been reported.
    pub fn optional_file<T>(&mut self, path: &Path) -> Result<Option<(T, Document)>, ()>
    where
        T: DeserializeOwned + JsonSchema + 'static,
    {
        let source = match Source::read(path) {
            Err(ReadError::Missing) => return Ok(None),
            read => read.map_err(|it| it.report(path, "the file", "", &mut self.diagnostics))?,
        };
        let mut document = Document::parse_json(source, &mut self.diagnostics).ok_or(())?;
        Ok(Some((document.decode(&mut self.diagnostics).ok_or(())?, document)))
    }

    /// `path` normalized, with `{{WORKSPACE}}` filled in: absolute, or relative to the run folder.
    pub fn settle(&self, path: &str) -> String {
        let Ok(path) = token::substitute(path, |name| {
            let workspace = || self.options.workspace.to_string_lossy();
            Ok::<_, std::convert::Infallible>((name == "WORKSPACE").then(workspace))
        });
        scope::normalize(&path)
    }
}

/// Whether `text` depends on state or arguments, so that only a run knows its value.
pub fn varies(text: &str) -> bool {
    token::tokens(text).any(|it| matches!(it, token::Token::State(_) | token::Token::Arg(_)))
}
