//! Reads a tool's answer.

use std::time::Instant;

use piflow_core::json_schema::Schema;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use super::failure::{Failure, Kind};
use crate::examiner;
use crate::tools::call::{Outcome, Output};

/// `schema` is the tool's `outputSchema`. A result that does not fit it is no usable answer, and
/// no failure that could be retried either: the tool says that it has done its work.
pub(super) fn outcome(
    result: CallToolResult,
    schema: Option<&Schema>,
    deadline: Instant,
) -> Result<Outcome, Failure> {
    let text = result.content.into_iter().map(text_of).collect::<Vec<_>>().join("\n");
    let structured = result.structured_content.filter(|it| !it.is_null() || schema.is_some());
    let output = Output { text, structured };
    if result.is_error == Some(true) {
        let reason = Some(output.into_text()).filter(|reason| !reason.is_empty());
        return Ok(Outcome::Failed(reason.unwrap_or("the tool failed and gave no reason".into())));
    }
    let violations = match (schema, &output.structured) {
        (None, _) => Vec::new(),
        (Some(_), None) => vec!["it has no structuredContent".into()],
        (Some(schema), Some(structured)) => {
            examiner::violations(schema, structured, Some(deadline))
        }
    };
    if violations.is_empty() {
        return Ok(Outcome::Done(output));
    }
    let words = format!("gave a result that breaks its outputSchema: {}", violations.join("; "));
    Err(Failure::new(Kind::Unanswered, words))
}

/// What is not text is named, so that its absence is noticed.
fn text_of(block: ContentBlock) -> String {
    match block {
        ContentBlock::Text(content) => content.text,
        ContentBlock::Image(image) => format!("[{} left out]", image.mime_type),
        ContentBlock::Audio(audio) => format!("[{} left out]", audio.mime_type),
        ContentBlock::ResourceLink(link) => link.uri.clone(),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            ResourceContents::BlobResourceContents { uri, .. } => format!("[{uri} left out]"),
            _ => "[a resource left out]".into(),
        },
        _ => "[content of an unknown kind left out]".into(),
    }
}
