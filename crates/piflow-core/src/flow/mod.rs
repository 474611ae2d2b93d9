//! The values of a flow: its context, its tokens and its conditions.

mod catalog;
pub mod condition;
mod context;
mod reference;

pub use self::catalog::{Catalog, Listing, Signature};
pub use self::context::{CHAT_KEY, INTENT_KEY};
pub use self::reference::{Ambient, RESERVED_NAMES, Reference, Values, whole_token};
