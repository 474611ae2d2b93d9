//! Compiles workflow sources to a plan or to diagnostics.
//!
//! All shorthand ends here: what leaves this crate is a [`piflow_core::plan::Plan`].

pub mod authoring;
pub mod case;
pub mod diagnostic;
pub mod flow;
pub mod limits;
pub mod preset;
pub mod source;
pub mod template;
