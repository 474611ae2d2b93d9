//! The sizes past which a workflow is refused.

/// For each source file: JSON, prompt or preset.
pub const FILE_BYTES: u64 = 4 << 20;
/// Levels of lists and objects in one file. A plan that embeds them must stay within the 128
/// levels that `serde_json` reads back.
pub const NESTING: usize = 64;
/// Nodes in a plan, generated ones included.
pub const NODES: usize = 50_000;
/// The node files, prompts and edges of a plan, counted for each node that holds a copy.
pub const PLAN_BYTES: usize = 256 << 20;
/// What an edge counts towards that.
pub const EDGE_BYTES: usize = 256;
/// Bytes in a node's id, which names folders in the run's record.
pub const ID_BYTES: usize = 200;
/// Subworkflows within subworkflows.
pub const SUBWORKFLOW_DEPTH: usize = 8;
/// Errors shown for one workflow, and as many warnings. The rest are only counted.
pub const DIAGNOSTICS: usize = 100;
