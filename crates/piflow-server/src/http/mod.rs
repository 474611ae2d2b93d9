//! The HTTP side: who may ask, how much, and the routes.

mod connections;
mod extract;
mod guard;
pub(crate) mod openapi;
mod response;
pub mod runs;
pub(crate) mod start;
mod token;
pub(crate) mod webhook;

pub(crate) use self::connections::serve;
pub use self::extract::{Body, Path, Query};
pub use self::guard::{Guard, Limits};
pub use self::token::Token;
