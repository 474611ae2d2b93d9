//! Reads a tool's answer.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::tools::call::{Outcome, Output};

pub(super) fn outcome(result: CallToolResult) -> Outcome {
    let text = result.content.into_iter().map(text_of).collect::<Vec<_>>().join("\n");
    let structured = result.structured_content.filter(|value| !value.is_null());
    let output = Output { text, structured };
    if result.is_error != Some(true) {
        return Outcome::Done(output);
    }
    let reason = Some(output.into_text()).filter(|reason| !reason.is_empty());
    Outcome::Failed(reason.unwrap_or_else(|| "the tool failed and gave no reason".into()))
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
