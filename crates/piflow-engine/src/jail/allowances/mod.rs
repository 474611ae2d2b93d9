//! What a node gets beyond its contract, so that everyday tools work.

pub(super) mod cargo;
pub(super) mod project;
pub(super) mod system;
pub(super) mod toolchains;
